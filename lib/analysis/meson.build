lib_sources += files('bandwidth.c', 'findings.c', 'placement.c', 'scaling.c', 'starpu.c')
subdir('rules')
