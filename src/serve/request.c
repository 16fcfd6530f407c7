#include "serve/request.h"

#include "format/json.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/http.h>
#include <inttypes.h>
#include <sys/socket.h>

#define POLICY_HEADER "Content-Security-Policy"

enum {
    MOST_PARAMETERS = 32
};

struct request *request_new(struct evhttp_request *http)
{
    struct request *request = NEW(struct request);
    struct bufferevent *stream =
        evhttp_connection_get_bufferevent(evhttp_request_get_connection(http));
    struct sockaddr_storage peer = {0};

    request->http = http;
    /* A peer that has gone keeps the zero address. */
    if (getpeername(bufferevent_getfd(stream), (struct sockaddr *)&peer,
                    &(socklen_t){sizeof(peer)}) == 0)
        ip_address_of_socket((struct sockaddr *)&peer, &request->peer);
    return request;
}

const char *request_path(const struct request *request)
{
    return str_or(evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request->http)), "/");
}

const char *request_header(const struct request *request, const char *name)
{
    return evhttp_find_header(evhttp_request_get_input_headers(request->http), name);
}

/* NULL if it holds a NUL. */
static const char *decode(struct arena *arena, const char *encoded)
{
    size_t length;
    AUTO_FREE char *decoded = evhttp_uridecode(encoded, true, &length);

    return decoded && strlen(decoded) == length ? arena_strdup(arena, decoded) : NULL;
}

bool request_read_query(struct request *request, struct error *err)
{
    struct arena *arena = &request->arena;
    struct doc *query = doc_new(arena, DOC_OBJECT, NULL);
    char *rest = arena_strdup(
        arena, str_or(evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request->http)), ""));

    request->query = query;
    for (char *pair; (pair = strsep(&rest, "&"));) {
        if (!*pair)
            continue;

        const char *name = decode(arena, strsep(&pair, "="));
        const char *value = decode(arena, str_or(pair, ""));

        if (!name || !value)
            return error_set(err, "the query holds a NUL character");
        if (doc_get(query, name))
            return error_set(err, "parameter '%.64s' is given twice", name);
        if (doc_count(query) == MOST_PARAMETERS)
            return error_set(err, "the query has more than %d parameters", MOST_PARAMETERS);
        doc_put_string(arena, query, name, value);
    }
    return true;
}

const char *request_query(const struct request *request, const char *name)
{
    return doc_string(doc_get(request->query, name), "");
}

bool request_query_int(const struct request *request, const char *name, int64_t least, int64_t most,
                       int64_t *value, struct error *err)
{
    const char *text = request_query(request, name);

    return !text || (str_to_int64(text, value) && *value >= least && *value <= most) ||
           error_set(err,
                     "%s: expected a whole number from %" PRId64 " to %" PRId64 ", got '%.64s'",
                     name, least, most, text);
}

void request_add_header(struct request *request, const char *name, const char *value)
{
    evhttp_add_header(evhttp_request_get_output_headers(request->http), name, value);
}

void request_reply(struct request *request, int status, const char *type, const void *body,
                   size_t length)
{
    request_add_header(request, "Content-Type", type);
    if (!evhttp_find_header(evhttp_request_get_output_headers(request->http), POLICY_HEADER))
        request_add_header(request, POLICY_HEADER, "default-src 'none'; frame-ancestors 'none'");
    if (status == HTTP_UNAUTHENTICATED)
        request_add_header(request, "WWW-Authenticate", "Bearer");
    request_add_header(request, "X-Content-Type-Options", "nosniff");
    request_add_header(request, "Referrer-Policy", "no-referrer");
    request_add_header(request, "Cache-Control", "no-store");
    /* evhttp would send a body even in reply to HEAD. */
    if (length && evhttp_request_get_command(request->http) != EVHTTP_REQ_HEAD)
        evbuffer_add(evhttp_request_get_output_buffer(request->http), body, length);
    evhttp_send_reply(request->http, status, NULL, NULL);
    list_remove(&request->link);
    arena_release(&request->arena);
    free(request->posted_json);
    free(request);
}

void request_reply_json_text(struct request *request, int status, const char *json)
{
    request_reply(request, status, "application/json", json, strlen(json));
}

void request_fail(struct request *request, int status, const char *format, ...)
{
    SCOPED(text) struct text message = {0}, printable = {0}, json = {0};
    va_list arguments;

    va_start(arguments, format);
    text_vprintf(&message, format, arguments);
    va_end(arguments);
    text_add_printable(&printable, text_string(&message));
    text_add(&json, "{\"error\":");
    json_write_string(&json, text_string(&printable));
    text_add(&json, "}\n");
    request_reply_json_text(request, status, json.bytes);
}
