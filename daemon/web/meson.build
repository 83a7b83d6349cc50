chart_js = get_option('chart_js')
if not import('fs').is_file(chart_js)
  error('The web page needs Chart.js 3.9: install libjs-chart.js 3.9, or set -Dchart_js=/PATH/chart.min.js')
endif

# In the order of loading, which index.html has too. The client puts these in a job's report.
page_parts = files(
  'page.css', chart_js, 'format.js', 'parts.js', 'plots.js', 'api.js', 'node.js', 'jobs.js',
  'job.js', 'apps.js', 'model.js', 'bandwidth.js', 'main.js',
)
daemon_sources += custom_target('web_files', input: files('index.html', 'icon.svg') + page_parts,
  output: 'web_files.c', command: embed + ['web_files', '@INPUT@'])
