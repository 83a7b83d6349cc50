collectors_sources += files('perf.c', 'perf_group.c', 'schedule.c')
