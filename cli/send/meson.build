cli_sources += files('command.c', 'sender.c')
