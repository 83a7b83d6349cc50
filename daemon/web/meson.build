chart_js = get_option('chart_js')
if not import('fs').is_file(chart_js)
  error('The web page needs Chart.js 3.9: install libjs-chart.js 3.9, or set -Dchart_js=/PATH/chart.min.js')
endif

# The scripts share one scope, in this order.
page_js = custom_target('page_js', output: 'page.js', command: ['cat', '@INPUT@'], capture: true,
  input: files(
    'format.js', 'parts.js', 'table.js', 'cpu_map.js', 'plots.js', 'api.js', 'address.js',
    'filters.js', 'status.js', 'node.js', 'jobs.js', 'job.js', 'verdict.js', 'time_line.js',
    'profile.js', 'roofline.js', 'placement.js', 'array.js', 'apps.js', 'scaling.js', 'model.js',
    'compare.js', 'report.js', 'bandwidth.js', 'main.js',
  ))

# The client puts these in a job's report.
page_parts = [files('page.css', chart_js), page_js]
daemon_sources += custom_target('web_files', input: [files('index.html', 'icon.svg'), page_parts],
  output: 'web_files.c', command: embed + ['web_files', '@INPUT@'])
