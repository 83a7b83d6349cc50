store_sources = [migrations] + files(
  'backlog.c', 'backup.c', 'db.c', 'dbfile.c', 'disk.c', 'failure.c', 'file_watch.c', 'prune.c',
  'query.c', 'quota.c', 'read_pool.c', 'writer.c',
)
subdir('runs')
subdir('samples')

store_deps = [lib, sqlite, threads]
store = declare_dependency(
  link_with: static_library('store', store_sources, dependencies: store_deps),
  dependencies: store_deps)
