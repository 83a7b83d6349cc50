daemon_sources += files('discovery.c', 'hooks.c', 'spool.c')
