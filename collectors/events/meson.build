collectors_sources += files(
  'bundles.c', 'catalog.c', 'definition_files.c', 'machine.c', 'native.c', 'pfm.c', 'plan.c',
  'planner.c', 'resolve.c', 'selection.c', 'sysfs.c',
)

event_data = {
  'event_tables': [
    'events/any.csv', 'events/amd.csv', 'events/arm.csv', 'events/intel.csv', 'events/power.csv',
  ],
  'groups': [
    'groups/default.conf', 'groups/branch.conf', 'groups/cache.conf', 'groups/flops.conf',
    'groups/locality.conf', 'groups/memory.conf', 'groups/papi.conf', 'groups/tlb.conf',
  ],
}
foreach name, paths : event_data
  inputs = []
  foreach path : paths
    inputs += files('../../config' / path)
  endforeach
  collectors_sources += custom_target(
    name, input: inputs, output: name + '.c', command: embed + ['builtin_' + name, '@INPUT@'])
endforeach
