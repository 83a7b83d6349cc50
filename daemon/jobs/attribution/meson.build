daemon_sources += files('charge.c', 'owners.c', 'thread_times.c')
