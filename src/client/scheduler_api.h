/* scheduler_api.h - GETs of the running scheduler's JSON API. `path` is escaped, and may have a
 * query. Each returns the answer, or NULL with the scheduler's own words where it has any. */
#pragma once

#include "client/client.h"

/* Through the API server's proxy, as the kubeconfig's user. `service` is NAME or NAME:PORT. */
struct doc *scheduler_get_by_service(struct client *client, const char *namespace,
                                     const char *service, const char *path, struct error *err);
/* Directly. It sends `token`, which may be NULL, and knows nothing of any kubeconfig. */
struct doc *scheduler_get_by_url(struct arena *arena, const char *url, const char *token,
                                 const char *path, struct error *err);
