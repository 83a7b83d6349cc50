store_sources += files(
  'app_runs.c', 'consumption_rows.c', 'node_work.c', 'profile_sums.c',
  'configurations.c', 'find.c', 'import.c', 'local.c', 'outlines.c', 'parts.c', 'rows.c', 'runs.c', 'sql.c', 'summaries.c',
  'matches.c', 'site.c', 'thread_blocks.c', 'waste_rows.c',
)
