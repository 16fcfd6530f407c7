/* workload.h - the Workload that a job calls for, and what a stored one says. */
#pragma once

#include "base/text.h"
#include "dialect/core/conditions.h"
#include "dialect/kinds/table.h"
#include "dialect/remarks.h"

struct workload_class {
    const char *name; /* or NULL */
    bool of_pods;     /* a PriorityClass, rather than a WorkloadPriorityClass */
    int64_t value;
};

struct workload_source {
    const char *namespace, *name, *queue;
    const struct doc *described;     /* the job or pod whose labels and annotations apply */
    const struct doc *copied_labels; /* a list of keys, or NULL */
    const struct job_sets *sets;
    struct workload_class class;
};

/* As Kueue names it. `replica` is NULL but for one replica of several. */
const char *workload_name_for(struct arena *arena, const struct reference *owner,
                              const char *replica);
/* It has no owner yet. */
struct doc *workload_manifest(struct arena *arena, const struct workload_source *source);
/* `workload` must share nothing. Does nothing if it has that owner. */
void workload_add_owner(struct arena *arena, struct doc *workload, const struct reference *owner,
                        bool controller);
void workload_put_class(struct arena *arena, struct doc *spec, struct workload_class class);
/* In either version's spelling. */
struct workload_class workload_read_class(const struct doc *workload);

/* An error is a reason to admit nothing of it. */
void workload_check(const struct doc *workload, struct remarks *remarks);
/* What it needs that allot does not have, or NULL. */
const char *workload_unsupported(const struct doc *workload);

static inline const char *pod_set_name(const struct doc *set)
{
    return str_or(doc_string(set, "name"), "main");
}

int64_t pod_set_size(const struct doc *set);
const struct doc *workload_find_set(const struct doc *workload, const char *name);
/* The set's part of the admission, or NULL. */
const struct doc *workload_assignment(const struct doc *workload, const struct doc *set);
/* As admitted, or else as asked. */
int64_t workload_granted(const struct doc *workload, const struct doc *set);
int64_t workload_reclaimable(const struct doc *workload, const struct doc *set);

/* Whether the stored one is charged for just the pods that the wanted one has. */
bool workload_covers(const struct doc *stored, const struct doc *wanted);
/* Equal for pods, or templates, that ask for the same amounts, however they are spelled. */
uint64_t workload_request_hash(const struct doc *pod);
/* Equal for those that are alike to the scheduler. */
uint64_t workload_role_hash(const struct doc *pod);
