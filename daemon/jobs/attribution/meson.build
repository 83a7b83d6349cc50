daemon_sources += files('charge.c', 'gpus.c', 'owners.c', 'thread_times.c')
