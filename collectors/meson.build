collectors_sources = files(
  'arrivals.c', 'cgroup.c', 'config_file.c',
  'counters.c', 'cputime.c', 'file.c', 'memory.c', 'reserved_cpus.c',
  'process_io.c', 'process_times.c', 'source.c', 'sources.c', 'tasks.c', 'topology.c',
)
# Tests link another in its place.
real_host = files('host.c')
subdir('bpf')
subdir('events')
subdir('gpu')
subdir('meters')
subdir('perf')
subdir('profile')
subdir('totals')

collectors_deps = [lib, hwloc, inih, libbpf, pfm, dl]
collectors = declare_dependency(
  link_with: static_library('collectors', collectors_sources, dependencies: collectors_deps),
  dependencies: collectors_deps)
