foreach name : ['admission', 'body', 'csv', 'prometheus', 'readers', 'target']
  unit_tests += {'http_' + name: {
    'sources': files('test_@0@.c'.format(name)), 'dependencies': [daemon]}}
endforeach

foreach name : ['http_body', 'http_target']
  fuzz_targets += {name: {'sources': files('fuzz_@0@.c'.format(name)), 'dependencies': [daemon]}}
endforeach
