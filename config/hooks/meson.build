foreach scheduler : ['slurm', 'openpbs', 'lsf', 'flux', 'gridengine']
  foreach hook : [scheduler + '-prolog', scheduler + '-epilog']
    configure_file(input: hook, output: hook, capture: true,
      command: ['sed', 's|^PATH=/usr/local/bin:|PATH=' + bindir + ':|', '@INPUT@'],
      install_dir: get_option('libexecdir') / 'coretally', install_mode: 'rwxr-xr-x')
  endforeach
endforeach

configure_file(input: 'openpbs-hook.py', output: 'openpbs-hook.py', capture: true,
  command: ['sed', 's|/usr/local/libexec|' + get_option('prefix') / get_option('libexecdir') + '|', '@INPUT@'],
  install_dir: get_option('libexecdir') / 'coretally')
