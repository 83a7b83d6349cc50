collectors_sources += files(
  'device_totals.c',
  'infiniband.c',
  'network.c',
)
