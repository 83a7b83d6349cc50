unit_tests += {
  'model_algebra': {'sources': files('test_algebra.c'), 'dependencies': [cli]},
  'model_input_table': {'sources': files('test_input_table.c'), 'dependencies': [cli]},
  'model_what_if': {'sources': files('test_what_if.c'), 'dependencies': [lib]},
}
fuzz_targets += {
  'model': {'sources': files('fuzz_model.c'), 'dependencies': [lib]},
  'input_table': {'sources': files('fuzz_input_table.c'), 'dependencies': [cli]},
  'what_if': {'sources': files('fuzz_what_if.c'), 'dependencies': [lib]},
}
