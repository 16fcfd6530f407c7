/* place.h - where a command works: a namespace, and the queue that new work there should name. */
#pragma once

#include "client/client.h"

enum place_type {
    PLACE_NAMESPACE, /* no queue was named, so the scheduler's defaults choose one */
    PLACE_PROJECT,
    PLACE_QUEUE,
    PLACE_LOCAL_QUEUE,
    PLACE_CLUSTER_QUEUE,
};

struct place {
    enum place_type type;
    const char *namespace;
    const char *name;         /* of the project or queue; NULL for PLACE_NAMESPACE */
    const struct doc *object; /* likewise, and where the user may not read it */
    /* The label that sends work there. Both are NULL for PLACE_NAMESPACE, and for a ClusterQueue
     * that no LocalQueue of the namespace leads to. */
    const char *label, *label_value;
};

/* `project` names a Project, a Queue, a LocalQueue or a ClusterQueue, tried in that order. With
 * neither it nor `namespace`, the saved default applies, and then the context's namespace. A
 * namespace that is a Project's own stands for that Project. */
bool place_find(struct client *client, const char *project, const char *namespace,
                struct place *place, struct error *err);
/* "project 'vision'", "queue 'a' of namespace 'b'" or "namespace 'b'". */
const char *place_describe(struct arena *arena, const struct place *place);
/* The namespace of the kubeconfig's context or of the pod; else "default". */
const char *place_default_namespace(const struct client *client);
/* Every name that place_find would take, as far as the user may see them, in an array. */
struct doc *place_names(struct client *client, const char *namespace);
