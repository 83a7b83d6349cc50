daemon_sources += files(
  'checkpoint.c', 'event.c', 'gpu_hold.c', 'job.c', 'job_cgroups.c', 'job_cpu_time.c',
  'job_facts.c', 'job_tags.c',
  'job_memory.c', 'job_outcome.c', 'job_profile.c',
  'job_record.c', 'job_table.c', 'memory_scan.c', 'pause.c',
  'job_gpus.c', 'job_io.c', 'job_timeline.c', 'memory_level.c',
  'proc_scan.c', 'resume_state.c', 'run_listing.c', 'scan_schedule.c', 'step_aside.c',
  'user_limits.c',
)
subdir('attribution')
subdir('inputs')
subdir('lifecycle')
