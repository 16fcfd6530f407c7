/* vouching.h - asks Kubernetes whose a token is and whether they may see the dashboard, and where
 * the API server is. It has a client of its own, so that no binding waits behind a visitor. */
#pragma once

#include "kube/kube.h"

struct event_base;
struct vouching;

struct vouching_listener {
    /* `status` is 200, 401, 403, or 503 if Kubernetes did not say. No message holds the token. */
    void (*conclude)(void *asker, int status, const char *message);
    /* Unless it is NULL: given the API server's EndpointSlice, or NULL, whenever that changes. */
    void (*locate_api_server)(void *context, const struct doc *slice);
    void *context;
};

struct vouching *vouching_new_take(struct event_base *loop, struct kube *kube,
                                   const struct vouching_listener *listener);
/* What is under way is never concluded. */
void vouching_free(struct vouching *vouching);
DEFINE_AUTO(vouching)

void vouching_ask(struct vouching *vouching, const char *token, void *asker);
