lib_sources += files('bandwidth.c', 'findings.c', 'placement.c', 'scaling.c', 'slow_node.c', 'starpu.c')
lib_sources += files('phases.c', 'sbatch.c', 'verdict.c')
subdir('rules')
