/* keyring.h - the webhook's certificates, and their form in a Secret.
 *
 * Each signs itself, so there is no authority's key to guard. A new one is made when two thirds of
 * the old one's life have passed. Both are trusted from then on, and the new one is served only
 * from halfway to the old one's end, when every API server has long known it:
 *
 *     day 0              243       304       365
 *     old  |-- served ------------->|.........|
 *     new                 |.........|-- served ------>
 *
 * All of that follows from the dates, so replicas agree without a word. */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "format/doc.h"

struct certificate {
    char *pem, *key; /* NULL if there is none */
    int64_t from_ms, until_ms;
    bool names_host;
};

/* A zeroed keyring is empty. */
struct keyring {
    struct certificate newest, previous;
};

void keyring_release(struct keyring *keyring);

/* Replaces the keyring with what the Secret holds, unless that is NULL or damaged; *stored says
 * which. Fails on a Secret in a format that is not ours, which must be left alone. */
bool keyring_read(struct keyring *keyring, const struct doc *secret, const char *host, bool *stored,
                  struct error *err);
/* `secret` must be a copy that shares nothing. */
void keyring_write(const struct keyring *keyring, struct arena *arena, struct doc *secret);

/* When a new certificate is needed; 0 if none names the host. */
int64_t keyring_renewal_ms(const struct keyring *keyring);
/* Fills `renewed` with a new certificate for a DNS name or an IP address, and the one in use. */
bool keyring_renew(const struct keyring *keyring, const char *host, int64_t now_ms,
                   struct keyring *renewed, struct error *err);

/* When the previous certificate gives way to the newest. */
int64_t keyring_handover_ms(const struct keyring *keyring);
/* The one to serve, or NULL. */
const struct certificate *keyring_serving(const struct keyring *keyring, int64_t now_ms);
/* Adds the `caBundle` that trusts both, in base64. */
void keyring_add_bundle(struct text *out, const struct keyring *keyring);
