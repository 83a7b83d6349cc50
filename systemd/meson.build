daemon_command = bindir / 'coretallyd'
if config_dir != '/etc/coretally'
  daemon_command += ' --config ' + config_dir / 'coretally.conf'
endif

configure_file(input: 'coretally.service.in', output: 'coretally.service',
  configuration: {'DAEMON': daemon_command}, install_dir: 'lib/systemd/system')
configure_file(input: 'coretally-send.service.in', output: 'coretally-send.service',
  configuration: {'CLIENT': bindir / 'coretally'}, install_dir: 'lib/systemd/system')
install_data('coretally.socket', 'coretally-send.path', install_dir: 'lib/systemd/system')
install_data('sysusers.conf', rename: 'coretally.conf', install_dir: 'lib/sysusers.d')
install_data('tmpfiles.conf', rename: 'coretally.conf', install_dir: 'lib/tmpfiles.d')
