/* config.h - Kueue's Configuration, in either version. */
#pragma once

#include "dialect/remarks.h"
#include "engine/policy.h"

#define KUEUE_CONFIG_KEY "kueue.yaml"

struct readiness_policy {
    bool enabled, blocks_admission;
    int64_t timeout_ms, recovery_ms; /* the second may be 0, for never */
    bool keeps_place;                /* a workload that timed out goes back by its creation time */
    int64_t most_requeues, first_back_off_ms, longest_back_off_ms;
};

/* It borrows from the document. */
struct kueue_policy {
    uint64_t managed_kinds; /* a bit for each kind id */
    bool manages_unlabelled;
    const struct doc *namespaces; /* a label selector, or NULL */
    const struct doc *copied_labels, *resources;
    struct readiness_policy readiness;
    struct fair_sharing_policy fair_sharing;
    int64_t usage_half_life_ms, usage_sampling_ms; /* the second is 0 unless usage is kept */
    const struct doc *usage_weights;
    int64_t keep_finished_ms, keep_deactivated_ms; /* or NEVER */
};

/* Remarks on whatever is wrong or ignored. Returns NULL if the text is NULL or empty. */
const struct doc *kueue_config_read(struct arena *arena, const char *text, struct remarks *remarks);
/* `config` may be NULL, and must have had no error. */
struct kueue_policy kueue_policy_of(const struct doc *config);
