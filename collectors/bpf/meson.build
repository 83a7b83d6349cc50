collectors_sources += files('exact.c')
if get_option('bpf')
  # Older ones cannot look up the value of a kernel's enum.
  clang = find_program('clang', version: '>= 12', native: true)
  bpf_object = custom_target('exact.bpf',
    input: 'exact.bpf.c', output: 'exact.bpf.o', depfile: 'exact.bpf.d',
    command: [
      clang, '-target', 'bpf', '-O2', '-g', '-Wall', '-Werror',
      # Later instruction sets have atomics that Linux 5.10 lacks.
      '-mcpu=v1',
      '-I', meson.project_source_root(), '-idirafter', libbpf.get_variable(pkgconfig: 'includedir'),
      '-fdebug-prefix-map=@0@=.'.format(meson.project_source_root()),
      '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@',
    ])
  collectors_sources += files('call.c', 'load.c', 'refusal.c')
  collectors_sources += custom_target(
    'exact_object', input: bpf_object, output: 'exact_object.c',
    command: embed + ['exact_object', '@INPUT@'])
else
  collectors_sources += files('absent.c')
endif
