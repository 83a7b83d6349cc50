unit_tests += {
  'checkpoint': {'sources': files('test_checkpoint.c', 'rig.c') + scripted_host, 'dependencies': [daemon]},
  'lifecycle': {'sources': files('test_lifecycle.c', 'rig.c') + scripted_host, 'dependencies': [daemon]},
  'shared_meters': {'sources': files('test_shared_meters.c'), 'dependencies': [daemon]},
  'step_aside': {'sources': files('test_step_aside.c', 'rig.c') + scripted_host, 'dependencies': [daemon]},
  'job_usage': {'sources': files('test_usage.c'), 'dependencies': [daemon]},
}
