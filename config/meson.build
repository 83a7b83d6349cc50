bindir = get_option('prefix') / get_option('bindir')

# The programs look in /etc, so a default install under /usr/local puts the file there too.
config_dir = get_option('prefix') / get_option('sysconfdir') / 'coretally'
if config_dir == '/usr/local/etc/coretally'
  config_dir = '/etc/coretally'
endif
configure_file(output: 'paths.h',
  configuration: {'INSTALLED_CONFIG': '"@0@"'.format(config_dir / 'coretally.conf')})
meson.add_install_script(find_program('../scripts/install-config'),
  meson.current_source_dir() / 'coretally.conf', config_dir)

subdir('hooks')
subdir('prometheus')
