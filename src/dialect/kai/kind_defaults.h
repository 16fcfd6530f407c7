/* kind_defaults.h - the settings that say how kinds of workload are grouped and ranked. */
#pragma once

#include "dialect/core/writes.h"
#include "dialect/remarks.h"

struct grouping_policy {
    const struct doc *kind_defaults; /* a list, or NULL */
    bool splits_revisions;           /* each of Knative's pods is a group of its own */
    uint64_t hash;
};

/* Of an entry of that list. */
extern const struct field kind_default_fields[];

/* Borrows from the settings, which may be NULL. */
struct grouping_policy grouping_policy_of(const struct doc *config);
/* The entry for that owner's kind and API group, else one for its kind in any group, else NULL. */
const struct doc *kind_default_for(const struct grouping_policy *policy,
                                   const struct reference *owner);
