/* request.h - one HTTP request: its query and its reply. A reply frees it. */
#pragma once

#include "base/error.h"
#include "base/list.h"
#include "base/text.h"
#include "format/doc.h"
#include "serve/address.h"

enum {
    HTTP_UNAUTHENTICATED = 401,
    HTTP_TOO_MANY = 429
};

struct evhttp_request;

struct request {
    struct shards *shards; /* settled, while a route that `views` is being called */
    uint64_t round;        /* of the scheduler: nothing changes unless this does */
    bool lacks_token;      /* only for a route that `asks_for_token` */
    struct arena arena;    /* for the route; lives until the reply */

    /* The server's own. */
    struct evhttp_request *http;
    struct server *server;
    struct link link;
    struct ip_address peer;
    bool let_in;
    const struct doc *query;
    const struct route *route;
    void *route_context;
    int turns_waited;
    struct request *next_posted;
    int posted_status;
    char *posted_json;
};

struct request *request_new(struct evhttp_request *http);
const char *request_path(const struct request *request);
/* NULL if absent. */
const char *request_header(const struct request *request, const char *name);

/* Fails on a malformed query, and on a parameter that is given twice. */
bool request_read_query(struct request *request, struct error *err);
/* The decoded parameter, or NULL. */
const char *request_query(const struct request *request, const char *name);
/* These two leave `*value` as it is if the parameter is absent. */
bool request_query_int(const struct request *request, const char *name, int64_t least, int64_t most,
                       int64_t *value, struct error *err);

void request_add_header(struct request *request, const char *name, const char *value);
void request_reply(struct request *request, int status, const char *type, const void *body,
                   size_t length);
void request_reply_json_text(struct request *request, int status, const char *json);
/* Sends {"error": MESSAGE}. */
PRINTF_LIKE(3, 4) void request_fail(struct request *request, int status, const char *format, ...);
