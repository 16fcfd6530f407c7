/* Going on from a snapshot. Its objects keep their ages, and of each chain of owners the highest
 * that has pod templates takes over all the pods below it. */
#include "base/timestamp.h"
#include "dialect/core/meta.h"
#include "sim/world.h"

int64_t resumption_time_ms(const struct sim *sim, const char *timestamp, int64_t fallback)
{
    int64_t ns;

    return timestamp_parse(timestamp, &ns) ? ns / MS_NS - sim->epoch_ms : fallback;
}

bool resumption_is_brief(const struct sim *sim)
{
    return sim->manifests->taken_ms && sim->options.until_ms == NEVER;
}

static bool makes_pods(const struct sim_object *object)
{
    const struct workload_kind *row = object->kind->workload;

    return row && row->read_templates && !row->schedule_path;
}

void resumption_date(struct sim *sim, struct sim_object *object)
{
    object->recorded = true;
    if (meta_age(object->doc))
        object->created_ns = meta_age(object->doc);
    if (object->kind->workload && object->kind->workload->read_templates)
        list_add(&sim->unresumed, &object->unsynced);
}

/* Owners may form a cycle. */
enum {
    MOST_OWNERS = 10
};

static bool is_led_from_above(const struct sim_object *object)
{
    for (int i = 0; i < MOST_OWNERS && (object = object->owner); i++) {
        if (makes_pods(object))
            return true;
    }
    return false;
}

struct pods {
    VEC(struct sim_object *) list;
};

static void gather(struct pods *pods, const struct sim_object *owner, int depth)
{
    LIST_EACH(child, &owner->owned, struct sim_object, sibling) {
        if (kind_id(child->kind) == KIND_POD && child->phase <= SIM_RUNNING && !child->batch)
            VEC_PUSH(&pods->list, child);
        if (depth < MOST_OWNERS)
            gather(pods, child, depth + 1);
    }
}

void resumption_finish(struct sim *sim)
{
    if (sim->unresumed.count)
        sim_find_late_owners(sim);
    for (struct sim_object *owner;
         (owner = LIST_POP(&sim->unresumed, struct sim_object, unsynced));) {
        struct pods pods = {0};

        if (!makes_pods(owner)) {
            controller_start(sim, owner);
        } else if (!is_led_from_above(owner)) {
            gather(&pods, owner, 0);
            controller_resume(sim, owner, pods.list.items, pods.list.count);
        }
        VEC_RELEASE(&pods.list);
    }
}
