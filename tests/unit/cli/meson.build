unit_tests += {
  'cli_hostlist': {'sources': files('test_hostlist.c'), 'dependencies': [cli]},
  'cli_output': {'sources': files('test_output.c'), 'dependencies': [cli]},
  'cli_self_test': {'sources': files('test_self_test.c'), 'dependencies': [cli]},
}
fuzz_targets += {
  'csv_pages': {'sources': files('fuzz_csv_pages.c'), 'dependencies': [cli]},
  'hook_reply': {'sources': files('fuzz_hook_reply.c'), 'dependencies': [cli_light]},
  'hostlist': {'sources': files('fuzz_hostlist.c'), 'dependencies': [cli]},
}
