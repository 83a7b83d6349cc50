project('coretally', 'c',
  version: '0.1.0',
  license: 'BSD-3-Clause',
  meson_version: '>= 0.56',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=debugoptimized', 'b_pie=true'])

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE', '-DCORETALLY_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow', '-Wvla', '-Wformat=2', '-Wstrict-prototypes', '-Wmissing-prototypes',
  '-Wno-missing-field-initializers', '-fstack-protector-strong',
  language: 'c')
root = include_directories('.')

math = cc.find_library('m')
dl = cc.find_library('dl', required: false)
threads = dependency('threads')
# Each comment names what sets the minimum. docs/install.md lists them too.
jansson = dependency('jansson', version: '>= 2.13') # json_object_update_new()
sqlite = dependency('sqlite3', version: '>= 3.34') # as the loadable extension checks
hwloc = dependency('hwloc', version: '>= 2.4') # kinds of CPU
inih = dependency('inih')
pfm = cc.find_library('pfm', has_headers: 'perfmon/pfmlib_perf_event.h')
libbpf = get_option('bpf') ? dependency('libbpf', version: '>= 0.3') : [] # runs on a chosen CPU
libdw = get_option('bpf') ? [dependency('libdw'), dependency('libelf')] : []
systemd = dependency('libsystemd', version: '>= 247') # relative timers
microhttpd = dependency('libmicrohttpd', version: '>= 0.9.71') # enum MHD_Result
munge = dependency('munge')
curl = dependency('libcurl', version: '>= 7.66') # curl_multi_poll()

# custom_target('x', input: FILES, output: 'x.c', command: embed + ['SYMBOL', '@INPUT@'])
embed = [find_program('scripts/embed.py'), '@OUTPUT@']

subdir('lib')
subdir('schema')
subdir('config')
subdir('collectors')
subdir('store')
subdir('daemon')
subdir('cli')
subdir('systemd')
subdir('docs')
if get_option('tests')
  subdir('tests')
endif
