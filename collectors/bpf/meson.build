collectors_sources += files('exact.c')
if get_option('bpf')
  bpf_object = custom_target(
    input: 'exact.bpf.c', output: 'exact.bpf.o', depfile: 'exact.bpf.d',
    command: [
      find_program('clang', native: true), '-target', 'bpf', '-O2', '-g', '-Wall', '-Werror',
      # Later instruction sets have atomics that Linux 5.10 lacks.
      '-mcpu=v1',
      '-I', meson.project_source_root(), '-idirafter', libbpf.get_variable('includedir'),
      '-fdebug-prefix-map=@0@=.'.format(meson.project_source_root()),
      '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@',
    ])
  collectors_sources += files('load.c')
  collectors_sources += custom_target(
    input: bpf_object, output: 'exact_object.c', command: embed + ['exact_object', '@INPUT@'])
else
  collectors_sources += files('absent.c')
endif
