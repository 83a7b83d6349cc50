cli_sources += files('cores.c', 'csv_pages.c', 'html.c', 'terminal.c')
cli_sources += custom_target('report_files', input: page_parts, output: 'report_files.c',
  command: embed + ['report_files', '@INPUT@'])
