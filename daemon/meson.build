daemon_sources = files(
  'config.c', 'config_check.c', 'helper.c', 'log.c', 'manager.c', 'process.c', 'site.c', 'users.c',
)
subdir('api')
subdir('http')
subdir('jobs')
subdir('loop')
subdir('sampling')
subdir('web')

daemon_deps = [store, collectors, systemd, microhttpd, munge]
daemon = declare_dependency(
  link_with: static_library('daemon', daemon_sources, dependencies: daemon_deps),
  dependencies: daemon_deps)

daemon_main = files('main.c')
executable('coretallyd', daemon_main, real_host, dependencies: daemon, install: true)
