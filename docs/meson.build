scdoc = find_program('scdoc', required: get_option('man'), native: true)
if scdoc.found()
  foreach page : ['coretally.1', 'coretally.conf.5', 'coretally-hook.8', 'coretallyd.8']
    custom_target(page, input: 'man' / page + '.scd', output: page,
      command: ['sh', '-c', '"$0" <"$1"', scdoc, '@INPUT@'], capture: true,
      install: true, install_dir: get_option('mandir') / 'man' + page.split('.')[-1])
  endforeach
endif
