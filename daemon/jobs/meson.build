daemon_sources += files(
  'event.c', 'job.c', 'job_table.c', 'proc_scan.c', 'resume_state.c', 'scan_schedule.c',
)
subdir('attribution')
subdir('inputs')
