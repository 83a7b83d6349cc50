daemon_sources += files(
  'access.c', 'admission.c', 'body.c', 'cache.c', 'connection.c', 'credential.c', 'csv.c',
  'exchange.c', 'identify.c', 'listen.c',
  'peer.c', 'readers.c', 'request.c', 'request_threads.c', 'routing.c', 'server.c', 'target.c',
)
