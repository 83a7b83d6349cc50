lib_sources += files(
  'contention.c',
  'history.c',
  'idleness.c',
  'imbalance.c',
  'limits.c',
  'locality.c',
  'node_health.c',
  'spinning.c',
  'waiting.c',
)
