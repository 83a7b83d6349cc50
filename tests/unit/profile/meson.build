unit_tests += {
  'profile': {'sources': files('test_profile.c'), 'dependencies': [lib]},
  'profile_findings': {'sources': files('test_spinning.c'), 'dependencies': [lib]},
}
fuzz_targets += {
  'profile': {'sources': files('fuzz_profile.c'), 'dependencies': [lib]},
}
