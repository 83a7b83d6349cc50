lib_sources += files(
  'contention.c',
  'history.c',
  'idleness.c',
  'imbalance.c',
  'limits.c',
  'locality.c',
  'waiting.c',
)
