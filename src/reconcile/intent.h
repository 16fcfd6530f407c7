/* intent.h - what the reconciler wants done to the cluster. */
#pragma once

#include "base/list.h"
#include "dialect/core/writes.h"
#include "dialect/kinds/table.h"

enum intent_type {
    INTENT_BIND,         /* `body` is the Binding */
    INTENT_TRY_BIND,     /* the same as a dry run */
    INTENT_EVICT,        /* `body` is the Eviction */
    INTENT_READ,         /* fetch the subject afresh */
    INTENT_CREATE,       /* `body` is the object */
    INTENT_UPDATE,       /* `body` is a merge patch */
    INTENT_PATCH,        /* `body` is a JSON patch */
    INTENT_DELETE,       /* `body` is the options */
    INTENT_SET_STATUS,   /* `body` is the whole status */
    INTENT_PATCH_STATUS, /* `body` is a strategic merge patch of a pod's or a Job's status */
    INTENT_EVENT,        /* `body` is the Event */
};

/* Intents are fetched by urgency, so that each kind of caller can take what it has room or
 * use for. */
enum urgency {
    URGENCY_DECISION, /* bindings, holds and evictions */
    URGENCY_RECORD,   /* PodGroups, and warnings about the configuration */
    URGENCY_REPORT,   /* status and routine events */
    URGENCY_COUNT
};

struct intent {
    enum intent_type type;
    enum urgency urgency;
    const struct kind *kind; /* of the subject */
    struct reference subject;
    struct doc *body;
    struct doc *result;      /* what a JSON patch makes of the object, where that is known */
    const char *version;     /* that the object must still have for its status to be set, or NULL */
    bool wants_object;       /* in its outcome, whatever its type */
    const char *admitted;    /* the workload that it admits, or NULL */
    const char *warning;     /* of an event that an operator should also see in the log, or NULL */
    const char *reason, *by; /* of an eviction: one word, and the workload that gains or NULL */
    const char *note;        /* the same in words, for a pod; or NULL */
    struct arena arena;      /* holds all of the above */

    /* The reconciler's own. */
    struct reconciler *maker;
    struct chore *chore;
    uint64_t hash;
    struct link link;
};

struct outcome {
    int status;               /* HTTP; 0 if no answer came */
    const char *problem;      /* of a failure */
    const struct doc *object; /* the answer to INTENT_READ and INTENT_SET_STATUS, or if wanted */
};

static inline bool outcome_ok(const struct outcome *outcome)
{
    return outcome->status >= 200 && outcome->status < 300;
}

/* Whether it is a failure that says nothing against the write itself. */
static inline bool outcome_may_pass(const struct outcome *outcome)
{
    int status = outcome->status;

    return !status || status == 409 || status == 429 || status >= 500;
}
