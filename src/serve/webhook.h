/* webhook.h - the HTTPS server that the API server asks. It has a thread of its own, so that no
 * request waits for the engine. One other thread calls everything below. */
#pragma once

#include "reconcile/review.h"
#include "serve/listen.h"

struct webhook;

/* Every handshake fails until it has a certificate, and every review until it has a context. */
struct webhook *webhook_listen(const struct listen_address *address, struct error *err);
void webhook_free(struct webhook *webhook);
DEFINE_AUTO(webhook)

/* Both are PEM. Connections that are open go on with the certificate that they have. */
bool webhook_set_certificate(struct webhook *webhook, const char *certificate, const char *key,
                             struct error *err);
void webhook_set_context_take(struct webhook *webhook, struct review_context *context);
