store_sources += files(
  'configurations.c', 'find.c', 'import.c', 'local.c', 'outlines.c', 'parts.c', 'rows.c', 'runs.c', 'sql.c', 'summaries.c',
  'site.c', 'thread_blocks.c', 'waste_rows.c',
)
