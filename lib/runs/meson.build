lib_sources += files(
  'consumption.c',
  'field.c', 'figures.c', 'job_id.c', 'json.c', 'json_lines.c', 'merge.c', 'node_totals.c', 'placement_json.c', 'run.c',
  'run_arrays.c', 'run_attachments.c', 'run_table.c', 'search.c', 'snapshot.c', 'snapshot_json.c',
  'timeline.c', 'timeline_format.c', 'values.c', 'waste.c',
)
