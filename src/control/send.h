/* send.h - intents as requests to the API server. */
#pragma once

#include "base/text.h"
#include "kube/kube.h"
#include "reconcile/intent.h"

/* Adds the path of a kind's objects, in one namespace unless that is NULL. */
void path_add_collection(struct text *path, const char *api_version, const char *namespace,
                         const char *plural);
/* The reply's tag is the intent. `term` is as in kube_request. */
void intent_send(struct kube *kube, const struct intent *intent, uint64_t term);
/* What it tries to do, such as "bind", for messages. */
const char *intent_verb(const struct intent *intent);
