cli_sources += files('client.c', 'cluster.c', 'hostlist.c', 'http_request.c', 'signer.c', 'site.c')
