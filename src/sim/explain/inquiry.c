#include "sim/explain/inquiry.h"

#include "dialect/kai/grouping.h"
#include "dialect/kai/names.h"
#include "dialect/units.h"

const struct doc *given_doc(const struct sim_object *object)
{
    return object->manifest ? object->manifest->doc : object->doc;
}

void put_seconds(struct arena *arena, struct doc *record, const char *key, int64_t ms)
{
    doc_put_int(arena, record, key, (ms + SECOND_MS / 2) / SECOND_MS);
}

void put_gpus(struct arena *arena, struct doc *record, const char *key, total amount)
{
    if (amount < AMOUNT_MAX)
        doc_put(arena, record, key, DOC_NUMBER, unit_decimal(arena, amount, GPU_UNIT));
}

/* Owners may form a ring. Each of a CronJob's Jobs is work of its own. */
static const struct sim_object *top_of(const struct sim_object *object)
{
    for (int depth = 0; depth < LINEAGE_MAX_LENGTH && object->owner; depth++) {
        const struct workload_kind *row = object->owner->kind->workload;

        if (row && row->schedule_path)
            break;
        object = object->owner;
    }
    return object;
}

static void tally_below(struct sim *sim, struct tally *tally, const struct sim_object *object,
                        int depth)
{
    bool pod = kind_id(object->kind) == KIND_POD;
    bool leads = pod && object->phase == SIM_PENDING && !tally->first_waiting;

    if (leads || (!tally->first_waiting && !tally->contender.workload))
        tally->contender = contender_of(sim->shards, object->kind, object->namespace, object->name);
    if (leads)
        tally->first_waiting = object;
    if (pod) {
        tally->pods[object->phase]++;
        tally->any_pod = object;
    }
    LIST_EACH(child, &object->owned, struct sim_object, sibling) {
        if (depth < LINEAGE_MAX_LENGTH)
            tally_below(sim, tally, child, depth + 1);
    }
}

void tally_work(struct sim *sim, struct tally *tally, const struct sim_object *object)
{
    tally_below(sim, tally, object, 0);
}

static bool is_in_group(struct sim *sim, const struct sim_object *pod, const struct sim_object *top,
                        const struct workload *workload)
{
    if (!str_equal(pod->namespace, top->namespace))
        return false;
    if (kind_id(top->kind) == KIND_POD_GROUP)
        return str_equal(meta_annotation(pod->doc, POD_GROUP_ANNOTATION), top->name);
    return workload && !pod->owner &&
           contender_of(sim->shards, pod->kind, pod->namespace, pod->name).workload == workload;
}

static void find_roots(struct inquiry *inquiry, const struct sim_object *top)
{
    struct sim *sim = inquiry->scene->sim;
    bool gathers = kind_id(top->kind) <= KIND_POD;
    const struct workload *workload =
        contender_of(sim->shards, top->kind, top->namespace, top->name).workload;

    inquiry->roots = ARENA_NEW(inquiry->scene->arena, const struct sim_object *,
                               1 + (gathers ? sim->pods.count : 0));
    LIST_EACH(pod, &sim->pods, struct sim_object, listed) {
        if (gathers && is_in_group(sim, pod, top, workload) && !inquiry_covers(inquiry, pod))
            inquiry->roots[inquiry->root_count++] = top_of(pod);
    }
    if (!inquiry->root_count)
        inquiry->roots[inquiry->root_count++] = top;
}

struct inquiry inquiry_open(struct scene *scene, const struct sim_object *object, bool by_itself)
{
    struct sim *sim = scene->sim;
    struct inquiry inquiry = {scene};
    struct tally *tally = &inquiry.tally;

    find_roots(&inquiry, top_of(object));
    for (size_t i = 0; i < inquiry.root_count; i++)
        tally_work(sim, tally, inquiry.roots[i]);
    if (by_itself && kind_id(object->kind) == KIND_POD) {
        inquiry.pod = object->name;
        tally->first_waiting = object->phase == SIM_PENDING ? object : NULL;
        tally->any_pod = object;
        tally->contender = contender_of(sim->shards, object->kind, object->namespace, object->name);
    }
    if (!inquiry.pod || tally->first_waiting)
        inquiry.obstacle = contender_obstacle(scene->arena, &tally->contender);
    return inquiry;
}

bool inquiry_covers(const struct inquiry *inquiry, const struct sim_object *object)
{
    for (int depth = 0; object && depth <= LINEAGE_MAX_LENGTH; depth++, object = object->owner) {
        for (size_t i = 0; i < inquiry->root_count; i++) {
            if (inquiry->roots[i] == object)
                return true;
        }
    }
    return false;
}
