daemon_sources += files('devices.c', 'energy.c', 'latest.c', 'sampler.c')
