/* snapshot.h - the cluster as manifests, without what may be secret. */
#pragma once

#include "client/client.h"

/* An array in the client's arena: the header, and then the objects, kind by kind. It fails if a
 * kind that all work depends on may not be listed. Other such kinds are named in the header's
 * `unread`. */
struct doc *snapshot_take(struct client *client, const char *system_namespace, struct error *err);
