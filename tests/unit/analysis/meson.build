foreach name : ['bandwidth', 'findings', 'phases', 'placement', 'scaling']
  unit_tests += {name: {'sources': files('test_' + name + '.c'), 'dependencies': [lib]}}
endforeach
foreach name : ['matrix', 'starpu']
  fuzz_targets += {name: {'sources': files('fuzz_' + name + '.c'), 'dependencies': [lib]}}
endforeach

# For tests/system.
shared_library('cuda', 'mock_cuda.c', soversion: '1', include_directories: root)
