daemon_sources = files(
  'config.c', 'config_check.c', 'helper.c', 'log.c', 'manager.c', 'process.c', 'site.c', 'users.c',
)
subdir('api')
subdir('http')
subdir('jobs')
subdir('loop')
subdir('profile')
subdir('sampling')
subdir('web')

daemon_deps = [store, collectors, systemd, microhttpd, munge]
daemon = declare_dependency(
  link_with: static_library('daemon', daemon_sources, dependencies: daemon_deps),
  dependencies: daemon_deps)

daemon_main = files('main.c')
executable('coretallyd', daemon_main, real_host, dependencies: daemon, install: true)

# A program of its own, so that elfutils and users' files stay out of coretallyd.
if get_option('bpf')
  # Debian has libiberty's headers in a folder, and Red Hat has not.
  demangle_header = cc.has_header('libiberty/demangle.h') ? 'libiberty/demangle.h' : 'demangle.h'
  symbols = declare_dependency(
    link_with: static_library('symbols',
      'symbols/cxx_name.c', 'symbols/elf_table.c', 'symbols/mapped_file.c',
      'symbols/readable_name.c',
      c_args: '-DDEMANGLE_HEADER=<@0@>'.format(demangle_header), dependencies: [collectors, libdw]),
    dependencies: [collectors, libdw, cc.find_library('iberty'), cc.find_library('rt')])
  executable('coretally-symbols', 'symbols/main.c', dependencies: symbols, install: true)
endif
