table_sources = files('scan.c', 'tables.c', 'where.c')
store_sources += table_sources + files(
  'catch_up.c', 'compact.c', 'minutes.c', 'retention.c', 'samples.c', 'series.c',
)

# It is loaded into other people's programs: no SQLite of its own, and no sanitizer's runtime.
sqlite_extension = shared_module('coretally',
  'extension.c', '../failure.c', table_sources, lib_samples_sources,
  '../../lib/util/alloc.c', '../../lib/util/buf.c',
  '../../lib/util/error.c', '../../lib/util/timefmt.c',
  name_prefix: '', include_directories: root, gnu_symbol_visibility: 'hidden',
  c_args: ['-DCORETALLY_EXTENSION', '-fno-sanitize=all'], link_args: '-fno-sanitize=all',
  dependencies: [math, sqlite.partial_dependency(compile_args: true, includes: true)],
  install: true, install_dir: get_option('libdir') / 'coretally')
