daemon_sources += files('mailbox.c', 'timer.c', 'worker.c')
