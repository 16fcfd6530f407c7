/* defaults.h - the project that a user chose for each context of each cluster. It is kept in
 * allot/defaults.json under $XDG_CONFIG_HOME or ~/.config; the kubeconfig is never written. */
#pragma once

#include "client/client.h"

struct defaults {
    const char *project, *namespace; /* each may be NULL */
};

/* An absent file holds no defaults. */
bool defaults_load(struct client *client, struct defaults *defaults, struct error *err);
/* Replaces the file as a whole, or leaves it as it was. No project removes the entry. */
bool defaults_save(struct client *client, const struct defaults *defaults, struct error *err);
