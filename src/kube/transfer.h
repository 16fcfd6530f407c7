/* transfer.h - one request to the API server, from credentials to outcome.
 *
 *     idle -> waiting for credentials -> under way -> idle, and `done` is called
 *                   ^                       |
 *                   +--- 401; or a pause ---+  after 429, or 5xx with Retry-After
 *
 * A transfer is used for one request after another, and keeps its handle and headers. */
#pragma once

#include "base/list.h"
#include "format/json.h"
#include "kube/channel.h"
#include "kube/fence.h"

enum {
    TRANSFER_MAX_BODY_BYTES = 64 << 20
};

/* What all transfers share. */
struct transport {
    struct http http;
    struct channel writes, watches; /* apart, so that watches use up none of the writes' streams */
    struct credentials credentials;
    struct list waiting; /* for credentials */
    struct json_reader *reader;
};

struct outcome {
    int status;             /* HTTP; 0 if no whole answer came */
    struct error problem;   /* unless the status is 2xx */
    char reason[64];        /* of a Status; or empty */
    bool version_too_new;   /* the server has not reached the resourceVersion that was asked for */
    bool by_budget;         /* a disruption budget bars an eviction */
    bool oversized;         /* the body passed TRANSFER_MAX_BODY_BYTES */
    int64_t retry_after_ms; /* or 0 */
};

struct transfer;

/* May start the transfer again. */
typedef void (*transfer_done_fn)(struct transfer *transfer, const struct outcome *outcome);
/* Takes part of a successful body. Returning false ends the transfer, with status 0. */
typedef bool (*transfer_stream_fn)(struct transfer *transfer, const char *bytes, size_t length);

/* The strings are borrowed until `done`. */
struct transfer_request {
    const char *method, *path;
    const char *accept; /* lives as long as the transfer; NULL for plain JSON */
    const char *content_type, *body;
    int64_t time_limit_ms;     /* of each attempt; 0 for that of an ordinary request */
    bool multiplexed;          /* over a channel, where that can be had */
    bool own_connection;       /* otherwise a new one, closed afterwards */
    bool keep_body;            /* for transfer_parse */
    bool never_pauses;         /* the caller paces its own retries */
    const struct fence *fence; /* or NULL */
    transfer_stream_fn stream; /* or NULL; first given no bytes, once the answer has begun */
    transfer_done_fn done;
};

struct transfer {
    int64_t launched_ms; /* when the latest attempt began */
    int answer;          /* its HTTP status, even if the body then broke off; or 0 */
    int unanswered;      /* how many sendings of the request the server may still act on */

    struct transport *transport;
    struct transfer_request request;
    struct http_call call;
    struct channel *channel; /* that the latest attempt took, or NULL */
    struct exchange exchange;
    struct link link;
    struct timer deadline, pause;
    struct text url, body;
    bool oversized, reauthenticated, avoids_pool;
    int retries;
    int64_t paused_ms;
    char curl_error[CURL_ERROR_SIZE];

    /* The headers, and what they were made from. */
    struct curl_slist *headers;
    uint64_t generation;
    const char *accept;
    char *content_type;
};

/* To be released even if it fails, and after every transfer. The arguments must outlive it. */
bool transport_init(struct transport *transport, const struct kubeconfig *config,
                    struct reactor *reactor, const char *user_agent, struct error *err);
void transport_release(struct transport *transport);
/* Handles an event that the reactor reported on one of its sockets. */
void transport_on_ready(struct transport *transport, const struct epoll_event *event);

void transfer_init(struct transfer *transfer, struct transport *transport);
/* Abandons any request, without calling `done`. */
void transfer_release(struct transfer *transfer);
/* The same, but the transfer may be started again. */
void transfer_abandon(struct transfer *transfer);
/* `done` is called exactly once, and never from within here. */
void transfer_start(struct transfer *transfer, const struct transfer_request *request);
/* Within `done`: the kept body, which is then the caller's. */
struct text transfer_take_body(struct transfer *transfer);
/* Within `done`: parses the kept body, and lets go of it. NULL if it is not JSON. */
struct doc *transfer_parse(struct transfer *transfer, struct arena *arena, struct error *err);

/* Takes what a Status object says about a failure, apart from its code. */
void outcome_read_status(struct outcome *outcome, const struct doc *status);
/* Copies a failure into `message`. */
void outcome_describe(const struct outcome *outcome, struct kube_message *message);

static inline bool status_is_success(int status)
{
    return status >= 200 && status < 300;
}
