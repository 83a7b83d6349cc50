lib_sources = []
subdir('accounting')
subdir('analysis')
subdir('events')
subdir('model')
subdir('profile')
subdir('runs')
subdir('samples')
subdir('text')
subdir('util')

lib = declare_dependency(
  link_with: static_library('lib', lib_sources, include_directories: root, dependencies: jansson),
  include_directories: root,
  dependencies: [jansson, math, threads])
