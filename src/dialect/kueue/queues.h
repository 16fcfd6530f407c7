/* queues.h - ClusterQueues, Cohorts, LocalQueues and ResourceFlavors, in either version's spelling.
 *
 * Readers remark on whatever is wrong or ignored. Results borrow from the document. */
#pragma once

#include "dialect/kinds/table.h"
#include "dialect/remarks.h"
#include "engine/flavor.h"
#include "engine/quota.h"

/* The flavor of a ClusterQueue's `spec.resources`, which needs no object. */
#define IMPLICIT_FLAVOR "default"

/* Before the name of one of its Topologies, for the engine. */
#define KUEUE_TOPOLOGY_PREFIX "kueue/"

enum stop_policy {
    STOP_NONE,
    STOP_HOLD,
    STOP_DRAIN
};

struct check_rule {
    const char *name;
    const struct doc *flavors; /* a list of names; empty or NULL for all */
};

/* Of a Cohort, only the first two are filled in. */
struct cluster_queue_reading {
    const char *cohort; /* or NULL */
    struct quota_spec spec;
    enum stop_policy stop;
    bool has_implicit_flavor;
    struct selector namespaces;
    struct check_rule *checks;
    size_t check_count;
};

struct cluster_queue_reading cluster_queue_read(struct arena *arena, const struct doc *object,
                                                struct remarks *remarks);
struct cluster_queue_reading cohort_read(struct arena *arena, const struct doc *object,
                                         struct remarks *remarks);

struct local_queue_reading {
    const char *cluster_queue;
    const char *strategy; /* as written, or NULL */
    enum stop_policy stop;
    double weight;
};

struct local_queue_reading local_queue_read(const struct doc *object, struct remarks *remarks);
struct flavor_spec flavor_read(struct arena *arena, const struct doc *object,
                               struct remarks *remarks);

/* Why no controller will ever serve an AdmissionCheck, or NULL. */
const char *check_unsupported(const struct doc *check);

/* Remarks on an object of any of Kueue's eight kinds, judged alone. An error is a reason to
 * refuse it. */
void kueue_object_check(const struct kind *kind, const struct doc *object, struct remarks *remarks);
