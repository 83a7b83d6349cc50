collectors_sources += files('symbol_table.c', 'timers.c')
