lib_sources += files(
  'account_to_run.c', 'cgroup_pattern.c', 'cohort.c', 'energy_split.c', 'job_environment.c',
  'ledger.c',
  'ledger_energy.c', 'ledger_totals.c', 'meter_check.c', 'node_count.c', 'share.c', 'thread_stats.c',
  'command_line.c', 'programs.c',
)
