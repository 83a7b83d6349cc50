# Each area adds {NAME: {'sources': files(...), 'dependencies': [...]}} to these two.
unit_tests = {}
fuzz_targets = {}

subdir('support')
foreach area : ['analysis', 'cli', 'core', 'events', 'gpu', 'http', 'lifecycle', 'model', 'profile', 'runs', 'samples']
  subdir('unit' / area)
endforeach
subdir('bench')

cmocka = dependency('cmocka')
foreach name, target : unit_tests
  test(name,
    executable('test_' + name, target['sources'], dependencies: target['dependencies'] + [cmocka]),
    workdir: meson.project_source_root(), protocol: 'tap', env: {'CMOCKA_MESSAGE_OUTPUT': 'TAP'},
    timeout: 120)
endforeach

if get_option('fuzz')
  foreach name, target : fuzz_targets
    executable('fuzz_' + name, target['sources'], dependencies: target['dependencies'],
      link_args: '-fsanitize=fuzzer')
  endforeach
endif
