scripted_host = files('scripted.c', 'scripted_work.c')
executable('coretallyd-scripted', daemon_main, scripted_host, dependencies: daemon)
executable('coretally-scripted', client_main, scripted_host, 'scripted_loads.c', dependencies: cli,
  link_args: '-Wl,--wrap=counted_loop,--wrap=scattered_reads')
# Sanitizers would add page faults of their own.
foreach name : ['load', 'crowd']
  executable(name, name + '.c', include_directories: root, c_args: '-fno-sanitize=all',
    dependencies: dependency('threads'), override_options: ['b_sanitize=none'])
endforeach
