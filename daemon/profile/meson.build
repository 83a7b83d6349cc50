daemon_sources += files('aliasing.c', 'collector.c', 'fast.c', 'modules.c', 'ranks.c')
