daemon_sources += files(
  'apps.c', 'backend.c', 'export_import.c', 'jobs.c', 'model.c', 'node_routes.c', 'node_view.c',
  'job_array.c', 'job_spellings.c',
  'compare.c', 'profiles.c',
  'page.c', 'parameters.c', 'prometheus.c', 'prometheus_runs.c', 'prometheus_text.c',
  'prune.c', 'report.c', 'routes.c', 'run_query.c', 'series.c', 'site.c', 'slow_nodes.c',
  'app_list.c', 'cursor.c', 'listing.c', 'snapshot_inputs.c', 'status.c', 'status_view.c',
  'view.c', 'waste.c',
)
daemon_sources += custom_target('openapi',
  input: meson.project_source_root() / 'schema/openapi.json', output: 'openapi.c',
  command: embed + ['openapi_files', '@INPUT@'])
