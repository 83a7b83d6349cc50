executable('bench_events', 'events.c', dependencies: collectors)
executable('bench_storage', 'storage.c', dependencies: store)
executable('bench_tick', 'tick.c', scripted_host, dependencies: daemon)
shared_module('loop_turns', 'loop_turns.c', include_directories: root, dependencies: [systemd, dl])
