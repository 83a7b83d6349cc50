daemon_sources += files('charge.c', 'endings.c', 'gpus.c', 'launches.c', 'owners.c', 'thread_times.c')
