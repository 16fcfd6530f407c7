/* creation.h - making a job and the objects that belong to it, all or none. */
#pragma once

#include "client/client.h"

/* Who the cluster takes the user for. NULL if it does not say; *answered tells whether it spoke. */
const char *creation_user(struct client *client, bool *answered);

/* The first of `objects` becomes the owner of the others, so that they are deleted with it. Returns
 * them as they were stored, or NULL. */
struct doc *creation_make(struct client *client, const struct doc *objects, struct error *err);

/* Removes an object and, in the background, all that it owns. */
struct call creation_undo(struct arena *arena, const struct kind *kind, const char *namespace,
                          const char *name, const char *uid);
