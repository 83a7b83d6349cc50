/* One HTTP request through libcurl: what the socket's client and the cluster's have in common. */
#pragma once

#include <curl/curl.h>

#include "lib/util/buf.h"
#include "lib/util/error.h"
#include "lib/util/json.h"

/* Must stay where it is from transfer_open() to transfer_close(). */
struct transfer {
    CURL *curl;
    struct buf answer;
    struct buf next;      /* the Coretally-Next header: a table's cursor, escaped for a URL */
    struct buf challenge; /* the WWW-Authenticate header */
    long status;          /* from transfer_result(); 0 without an answer */
    char reason[CURL_ERROR_SIZE];
};

/* A GET that uses no proxy, follows no redirection and takes an answer of bounded size. */
void transfer_open(struct transfer *transfer, const char *url, long timeout_ms);
void transfer_close(struct transfer *transfer);

/* The same for one that is zeroed or has been used, whose connection and certificates it keeps. */
void transfer_reopen(struct transfer *transfer, const char *url, long timeout_ms);

/* Sends it and waits, with one more `header` unless that is NULL. `body` is NULL for a GET. */
CURLcode transfer_perform(struct transfer *transfer, const char *header, const char *method,
                          const char *body);

/* Turns libcurl's result and the HTTP status into the error codes of cli/client/client.h. */
int transfer_result(struct transfer *transfer, CURLcode code, struct error *error);

/* An answer as a JSON object, a new reference. */
int transfer_parse(const struct buf *answer, json_t **object, struct error *error);
