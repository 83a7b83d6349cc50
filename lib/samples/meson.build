# The loadable SQLite extension builds these again.
lib_samples_sources = files('block.c', 'codec.c', 'series_index.c', 'spread.c', 'totals.c')
lib_sources += lib_samples_sources + files('join.c', 'steps.c', 'ticks.c')
