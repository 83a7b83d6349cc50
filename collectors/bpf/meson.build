collectors_sources += files('banks.c', 'cpu_timers.c', 'exact.c', 'leaf_ring.c', 'mapping.c',
  'profilers.c', 'program.c', 'thread_queue.c')
if get_option('bpf')
  # Older ones cannot look up the value of a kernel's enum.
  clang = find_program('clang', version: '>= 12', native: true)
  # The words of struct pt_regs for x86-64, and of struct user_pt_regs for arm64.
  registers = {
    'x86_64': ['-DFOR_X86_64', '-DPROGRAM_COUNTER=16', '-DREGISTER_COUNT=21'],
    'aarch64': ['-DFOR_AARCH64', '-DPROGRAM_COUNTER=32', '-DREGISTER_COUNT=34'],
  }.get(host_machine.cpu_family(), [])
  foreach name : ['exact', 'profilers']
    bpf_object = custom_target(name + '.bpf',
      input: name + '.bpf.c', output: name + '.bpf.o', depfile: name + '.bpf.d',
      command: [
        clang, '-target', 'bpf', '-O2', '-g', '-Wall', '-Werror',
        # Later instruction sets have atomics that Linux 5.10 lacks.
        '-mcpu=v1', registers,
        '-I', meson.project_source_root(), '-idirafter', libbpf.get_variable(pkgconfig: 'includedir'),
        '-fdebug-prefix-map=@0@=.'.format(meson.project_source_root()),
        '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@',
      ])
    collectors_sources += custom_target(
      name + '_object', input: bpf_object, output: name + '_object.c',
      command: embed + [name + '_object', '@INPUT@'])
  endforeach
  collectors_sources += files('call.c', 'load.c', 'profilers_load.c', 'refusal.c')
else
  collectors_sources += files('absent.c')
endif
