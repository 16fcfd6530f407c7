/* guard.h - who may see more than health and metrics.
 *
 * A peer on loopback may, and so may a trusted proxy, which is known by its address alone: anyone
 * can send a proxy's headers. All others need a token that Kubernetes vouches for. Only a digest
 * of a token is kept, with the verdict, for a short while. No I/O, and no clock. */
#pragma once

#include "format/doc.h"
#include "serve/address.h"

struct guard;

enum {
    GUARD_PENDING = 0,
    GUARD_MOST_TOKENS = 256,
    GUARD_MOST_REVIEWS = 8, /* under way at once */
    GUARD_MOST_REVIEWS_A_SECOND = 20,
    GUARD_YES_LASTS_MS = 60000,
    GUARD_NO_LASTS_MS = 5000,
};

struct verdict {
    int status;          /* of HTTP: 200 lets it in; or GUARD_PENDING, to ask again soon */
    const char *message; /* of a refusal; valid until the guard is next called */
};

struct guard_options {
    bool token_on_loopback;
    /* Ranges, "apiserver" for the API server's own addresses, or "none"; separated by commas. */
    const char *trusted_proxies;
};

/* Asks Kubernetes, and later calls guard_conclude with `review`, once. */
typedef void (*guard_ask_fn)(void *context, const char *token, void *review);

struct guard *guard_new(const struct guard_options *options, struct error *err);
void guard_free(struct guard *guard);
DEFINE_AUTO(guard)

/* Until this is called, no token is accepted. */
void guard_set_reviewer(struct guard *guard, guard_ask_fn ask, void *context);
/* `status` is 200, 401, 403, or 503 if Kubernetes did not say. `message` is copied. */
void guard_conclude(void *review, int status, const char *message);

bool guard_trusts_api_server(const struct guard *guard);
/* `slice` is the EndpointSlice of the Service "kubernetes", or NULL if there is none. */
void guard_set_api_server(struct guard *guard, const struct doc *slice);

/* `host` and `authorization` are the headers, or NULL. `now_ms` never goes back. */
struct verdict guard_judge(struct guard *guard, const struct ip_address *peer, const char *host,
                           const char *authorization, int64_t now_ms);
