/* draft.h - a submission on its way to manifests, shared by the files that each write a part. */
#pragma once

#include "base/amount.h"
#include "dialect/core/meta.h"
#include "dialect/runai/submission.h"

struct draft {
    struct arena *arena;
    const struct submission *wish;
    struct manifest_set *set;
    struct doc *owner;    /* the Job or Deployment */
    struct doc *template; /* of its pods */
    struct doc *pod_spec, *container;
    int64_t pods;       /* that run at once */
    int64_t whole_gpus; /* of each */
};

/* submission.c */

/* Adds an object to the set, with its metadata. */
struct doc *draft_add_object(struct draft *draft, const char *api_version, const char *kind,
                             const char *name);
/* `section` is "labels" or "annotations". A NULL value sets nothing. */
void draft_set_meta(struct draft *draft, struct doc *object, const char *section, const char *key,
                    const char *value);
/* Adds an object with that name to a list in `parent`. */
struct doc *draft_add_named(struct draft *draft, struct doc *parent, const char *list,
                            const char *name);
/* A NULL text leaves *number as it is. */
bool draft_read_count(const char *flag, const char *text, int64_t least, int64_t most,
                      int64_t *number, struct error *err);

/* Each adds its part to the pod, and any objects that it needs to the set. */
bool draft_write_resources(struct draft *draft, struct error *err); /* draft_resources.c */
bool draft_write_process(struct draft *draft, struct error *err);   /* draft_process.c */
bool draft_write_mounts(struct draft *draft, struct error *err);    /* draft_mounts.c */
bool draft_write_network(struct draft *draft, struct error *err);   /* draft_network.c */

/* draft_resources.c: a size of at least 1Mi, since a smaller one has surely lost its unit. */
bool draft_read_size(const char *flag, const char *text, total *nanos, struct error *err);
