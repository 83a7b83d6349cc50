daemon_sources += files(
  'ended_runs.c', 'lifecycle.c', 'on_cgroup.c', 'on_hook.c', 'on_restart.c', 'on_tags.c',
  'transitions.c',
)
