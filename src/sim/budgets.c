/* The simulated disruption controller: it works out how many pods each budget lets go. */
#include "dialect/core/affinity.h"
#include "sim/world.h"

/* A number of pods, or a percentage of them that is rounded up. */
static int64_t pods_meant(const struct doc *value, int64_t expected)
{
    const char *text = str_or(doc_scalar(value, ""), "0");
    long long number = strtoll(text, NULL, 10);

    number = GREATER(0, LESSER(number, INT32_MAX));
    return str_ends(text, "%") ? (number * expected + 99) / 100 : number;
}

static int64_t disruptions_allowed(const struct sim *sim, const struct sim_object *budget)
{
    const struct doc *least = doc_at(budget->doc, "spec.minAvailable");
    const struct doc *most = doc_at(budget->doc, "spec.maxUnavailable");
    SCOPED(arena) struct arena arena = {0};
    struct selector selector =
        affinity_read_label_selector(&arena, doc_at(budget->doc, "spec.selector"));
    int64_t expected = 0, healthy = 0;

    LIST_EACH(pod, &sim->pods, struct sim_object, listed) {
        if (pod->phase > SIM_TERMINATING || !str_equal(pod->namespace, budget->namespace))
            continue;

        AUTO_FREE struct pairs *labels = doc_pairs(doc_at(pod->doc, "metadata.labels"), NULL);

        /* An owned pod that is leaving is counted through its replacement. */
        if (selector_matches(&selector, NULL, labels)) {
            expected += pod->phase != SIM_TERMINATING || !pod->owner;
            healthy += pod->phase == SIM_RUNNING;
        }
    }

    int64_t desired = most ? expected - pods_meant(most, expected) : pods_meant(least, expected);

    return GREATER(healthy - GREATER(desired, 0), 0);
}

void budgets_sync(struct sim *sim)
{
    LIST_EACH(budget, &sim->budgets, struct sim_object, active) {
        int64_t allowed = disruptions_allowed(sim, budget);

        if (allowed == doc_int(budget->doc, "status.disruptionsAllowed", -1))
            continue;

        struct doc *doc = doc_copy_top(&sim->arena, budget->doc);
        struct doc *status = doc_open(&sim->arena, doc, "status");

        doc_put_int(&sim->arena, status, "disruptionsAllowed", allowed);
        doc_put_int(&sim->arena, status, "observedGeneration",
                    doc_int(doc, "metadata.generation", 0));
        budget->doc = doc;
        sim_publish(sim, budget);
    }
}
