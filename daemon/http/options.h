/* The settings of the HTTP server. */
#pragma once

enum host_role { HOST_NODE, HOST_SITE, HOST_BOTH };

/* Configuration keys of the same names; NULL where unset. Lists are comma-separated. */
struct http_options {
    char *listen; /* HOST:PORT, where port 0 takes any free one; or "none" */
    char *socket;
    char *database;
    char *admin_users, *admin_group, *reader_users;
    char *token_file, *tls_certificate, *tls_key;
    int role; /* enum host_role */
    char *node_users, *node_token_file, *munge_socket;
    char *proxy_users, *proxy_token_file;
    char *allowed_hosts; /* for the Host header, beside loopback's names and this host's */
};
