daemon_sources += files('discovery.c', 'hooks.c', 'profiler_watch.c', 'spool.c')
