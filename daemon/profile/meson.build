daemon_sources += files('collector.c', 'fast.c', 'modules.c', 'ranks.c')
