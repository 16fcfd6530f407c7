/* credentials.h - the token and certificate to present now, and how they are renewed.
 *
 * A token file is read again every minute and after a 401. An exec plugin is run when its last
 * credential has expired or met a 401. Both happen only when a request needs them. */
#pragma once

#include "kube/exec_plugin.h"
#include "kube/reactor.h"

struct credentials;

/* A plugin's run has ended. `failure` is NULL if the credentials are now good to use. */
typedef void (*credentials_settled_fn)(struct credentials *credentials,
                                       const struct error *failure);

struct credentials {
    char *token, *certificate_pem, *key_pem; /* or NULL */
    uint64_t generation;                     /* from 1; grows with each renewal */

    const struct kubeconfig *config;
    struct reactor *reactor;
    credentials_settled_fn settled;
    int64_t stale_at_ms;
    struct exec_plugin plugin;
    struct timer timer; /* scheduled from when a run is wanted until it ends */
    int64_t run_deadline_ms, next_run_ms;
};

void credentials_init(struct credentials *credentials, const struct kubeconfig *config,
                      struct reactor *reactor, credentials_settled_fn settled);
void credentials_release(struct credentials *credentials);

/* Whether they can be used now. If not, `settled` will be called, but never from within here. */
bool credentials_prepare(struct credentials *credentials);
/* The server refused that generation. Returns whether there are, or may soon be, others to try. */
bool credentials_refused(struct credentials *credentials, uint64_t generation);
