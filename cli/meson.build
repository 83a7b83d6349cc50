# What the hook shares with the client: it needs libc and Jansson alone.
cli_light = declare_dependency(
  link_with: static_library('cli_light',
    'client/url.c', 'commands/fields.c',
    'output/print.c',
    'hook/deposit.c', 'hook/environment.c', 'hook/send.c', 'hook/slurmd_log.c', 'hook/spool.c',
    dependencies: lib),
  dependencies: lib)

cli_sources = []
cli_deps = [cli_light, store, collectors, curl, munge]
subdir('bandwidth')
subdir('client')
subdir('commands')
subdir('model')
subdir('output')
subdir('selftest')
subdir('send')

cli = declare_dependency(
  link_with: static_library('cli', cli_sources, dependencies: cli_deps),
  dependencies: cli_deps)

client_main = files('main.c')
client_program = executable('coretally', client_main, real_host, dependencies: cli, install: true)
hook_program = executable('coretally-hook', 'hook/main.c',
  dependencies: cli_light, install: true)

install_data('completion.bash', rename: 'coretally',
  install_dir: get_option('datadir') / 'bash-completion/completions')
