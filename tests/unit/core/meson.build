unit_tests += {
  'basics': {'sources': files('test_basics.c'), 'dependencies': [lib]},
  'cohort': {'sources': files('test_cohort.c'), 'dependencies': [lib]},
  'job_environment': {'sources': files('test_job_environment.c'), 'dependencies': [lib]},
  'command_line': {'sources': files('test_command_line.c'), 'dependencies': [lib]},
  'ledger': {'sources': files('test_ledger.c'), 'dependencies': [lib]},
  'meter_check': {'sources': files('test_meter_check.c'), 'dependencies': [lib]},
  'job_parts': {'sources': files('test_job_parts.c'), 'dependencies': [collectors]},
}
if get_option('bpf')
  unit_tests += {'exact': {'sources': files('test_exact.c'), 'dependencies': [collectors]}}
  unit_tests += {
    'profile_parts': {'sources': files('test_profile_parts.c'), 'dependencies': [daemon, symbols]},
  }
endif
fuzz_targets += {
  'config': {'sources': files('fuzz_config.c'), 'dependencies': [daemon]},
  'job_event': {'sources': files('fuzz_job_event.c'), 'dependencies': [daemon]},
  'values': {'sources': files('fuzz_values.c'), 'dependencies': [collectors]},
}
