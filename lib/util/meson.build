lib_sources += files(
  'alloc.c', 'buf.c', 'cpus.c', 'csv.c', 'decimal.c', 'error.c', 'json.c', 'json_scan.c',
  'jsontext.c', 'period.c', 'ranking.c', 'site_protocol.c', 'text.c', 'timefmt.c', 'topology.c',
)
