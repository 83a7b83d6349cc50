cli_sources += files(
  'apps.c', 'args.c', 'backup.c', 'child.c', 'database.c', 'doctor.c', 'events.c', 'events_report.c', 'export.c',
  'import.c', 'job.c', 'job_nodes.c', 'jobs.c', 'pause.c', 'profile.c', 'prune.c', 'query.c', 'run.c', 'scaling.c', 'sql.c', 'tag.c',
  'report.c', 'slow_nodes.c', 'status.c', 'threads.c', 'top.c', 'waste.c',
)
