collectors_sources += files('nvml.c', 'nvml_source.c')
