cli_sources += files(
  'counter_checks.c', 'energy_checks.c', 'load.c', 'load_process.c', 'meter_files.c', 'node.c', 'result.c',
  'self_test.c', 'verdict.c', 'workloads.c',
)
