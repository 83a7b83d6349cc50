# Every NNN_*.sql here, in order. A released migration never changes: add another.
migrations = custom_target('migrations', output: 'migrations.c', depfile: 'migrations.d',
  command: embed + ['migrations', '--glob', meson.current_source_dir() / '[0-9][0-9][0-9]_*.sql',
    '@DEPFILE@'])
