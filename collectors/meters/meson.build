collectors_sources += files(
  'amd_msr.c', 'cray.c', 'hwmon.c', 'meter.c', 'meter_set.c', 'powercap.c', 'rapl_perf.c',
)
