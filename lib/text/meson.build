lib_sources += files(
  'answer.c', 'coverage.c', 'figures.c', 'lines.c', 'report.c', 'report_app.c',
  'report_facts.c', 'report_profile.c', 'report_verdict.c', 'text_table.c',
)
lib_sources += files('health.c', 'labels.c', 'words.c')
lib_sources += files('report_array.c')
