scripted_host = files('scripted.c')
executable('coretallyd-scripted', daemon_main, scripted_host, dependencies: daemon)
# Sanitizers would add page faults of their own.
foreach name : ['load', 'crowd']
  executable(name, name + '.c', include_directories: root, c_args: '-fno-sanitize=all',
    dependencies: dependency('threads'), override_options: ['b_sanitize=none'])
endforeach
