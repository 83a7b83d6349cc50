daemon_sources += files('cgroups.c', 'discovery.c', 'hooks.c', 'spool.c')
