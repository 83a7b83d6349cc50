lib_sources += files(
  'contention.c',
  'history.c',
  'idleness.c',
  'imbalance.c',
  'locality.c',
)
