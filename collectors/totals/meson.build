collectors_sources += files(
  'device_totals.c',
  'infiniband.c',
  'lustre.c',
  'network.c',
  'nfs.c',
)
