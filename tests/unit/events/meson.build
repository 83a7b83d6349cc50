# The system tests put this folder on LD_LIBRARY_PATH.
mock_nvml = shared_library('nvidia-ml', 'mock_nvml.c', soversion: '1', include_directories: root,
  dependencies: jansson, override_options: 'b_lundef=false')

unit_tests += {
  'event_formula': {'sources': files('test_formula.c'), 'dependencies': [lib]},
  'event_metrics': {'sources': files('test_metrics.c'), 'dependencies': [lib]},
  'event_plan': {'sources': files('test_plan.c'), 'dependencies': [collectors]},
}
fuzz_targets += {
  'definitions': {'sources': files('fuzz_definitions.c'), 'dependencies': [collectors]},
  'event_names': {'sources': files('fuzz_event_names.c'), 'dependencies': [collectors]},
  'formula': {'sources': files('fuzz_formula.c'), 'dependencies': [lib]},
}
