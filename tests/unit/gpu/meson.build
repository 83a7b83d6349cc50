unit_tests += {
  'gpu_readings': {'sources': files('test_readings.c'), 'dependencies': [collectors]},
  'nvml': {
    'sources': files('test_nvml.c'),
    'dependencies': [collectors, declare_dependency(link_with: mock_nvml)],
  },
}
