/* The settings of the HTTP server. */
#pragma once

/* Configuration keys of the same names; NULL where unset. Lists are comma-separated. */
struct http_options {
    char *listen; /* HOST:PORT, where port 0 takes any free one; or "none" */
    char *socket;
    char *database;
    char *admin_users, *admin_group, *reader_users;
    char *token_file, *tls_certificate, *tls_key;
    char *allowed_hosts; /* for the Host header, beside loopback's names and this host's */
};
