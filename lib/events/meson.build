lib_sources += files(
  'builtin.c', 'definitions.c', 'formula.c', 'generic.c', 'group.c', 'mapfile.c', 'meaning.c',
  'metrics.c', 'names.c', 'papi.c', 'presets.c', 'text_lines.c', 'vendor.c',
)
