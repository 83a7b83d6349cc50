lib_sources += files(
  'categories.c', 'compare.c', 'profile.c', 'profile_format.c', 'profile_json.c', 'run_profile.c')
lib_sources += custom_target('categories', input: files('../../config/profile-categories.csv'),
  output: 'builtin_categories.c', command: embed + ['builtin_categories', '@INPUT@'])
