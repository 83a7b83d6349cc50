unit_tests += {
  'jsontext': {'sources': files('test_jsontext.c'), 'dependencies': [lib]},
  'consumption': {'sources': files('test_consumption.c'), 'dependencies': [lib]},
  'run_fields': {'sources': files('test_fields.c'), 'dependencies': [store]},
  'run_json': {'sources': files('test_json.c'), 'dependencies': [lib]},
  'run_merge': {'sources': files('test_merge.c'), 'dependencies': [lib]},
  'run_views': {'sources': files('test_views.c'), 'dependencies': [lib]},
  'run_store': {'sources': files('test_store.c'), 'dependencies': [store]},
  'thread_blocks': {'sources': files('test_thread_blocks.c'), 'dependencies': [store]},
  'timeline': {'sources': files('test_timeline.c'), 'dependencies': [lib]},
  'run_import': {'sources': files('test_import.c'), 'dependencies': [store]},
}
fuzz_targets += {
  'run_lines': {'sources': files('fuzz_run_lines.c'), 'dependencies': [lib]},
  'snapshot': {'sources': files('fuzz_snapshot.c'), 'dependencies': [lib]},
}
