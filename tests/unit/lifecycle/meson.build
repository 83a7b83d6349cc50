unit_tests += {
  'lifecycle': {'sources': files('test_lifecycle.c', 'rig.c') + scripted_host, 'dependencies': [daemon]},
}
