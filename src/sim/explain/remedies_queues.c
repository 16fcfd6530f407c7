/* What an administrator can change of Queues, Projects and Departments. */
#include "dialect/kai/queue.h"
#include "dialect/units.h"
#include "sim/explain/inquiry.h"

enum {
    MEGABYTE = 1000000
};

/* Amounts are raised by whole GPUs, cores and gibibytes. */
static const int64_t steps[METER_COUNT] = {GPU_UNIT, CPU_UNIT, GIBIBYTE};

/* All that waits, since others may take what is added first. */
static total all_asked(const struct scene *scene, enum meter meter)
{
    total sum = 0;

    for (size_t i = 0; i < scene->contender_count; i++)
        sum += scene->contenders[i].asked[meter];
    return sum;
}

static const struct sim_object *object_of(const struct scene *scene, const struct queue *queue)
{
    return sim_find(scene->sim, contender_queue_kind(queue), NULL, queue->name);
}

/* In the units that the queue's other amounts are read in. */
static void set_allowance(struct change *change, const struct sim_object *queue, enum meter meter,
                          const char *field, total amount)
{
    struct arena *arena = change->arena;
    struct doc *spec = doc_put_object(arena, change_edit(change, queue, EDIT_PATCH), "spec");
    const char *key = unit_of(meter)->key;
    bool cores = queue_counts_cores(spec);

    change_say(change, "raise the %s %s of %s '%s' to %s", unit_of(meter)->noun, field,
               queue->kind->name, queue->name, unit_words(arena, meter, amount));
    if (kind_is_runai_queue(queue->kind)) {
        doc_put(arena, spec, str_equal(field, "quota") ? "deservedGpus" : "maxAllowedGpus",
                DOC_NUMBER, unit_decimal(arena, amount, GPU_UNIT));
        return;
    }

    const char *section =
        doc_get(doc_get(spec, "resourceQuota"), key) ? "resourceQuota" : "resources";
    struct doc *block = doc_put_object(arena, doc_put_object(arena, spec, section), key);

    if (doc_string(block, field))
        doc_put_string(arena, block, field, unit_quantity(arena, meter, amount));
    else if (meter == METER_MEMORY)
        doc_put_int(arena, block, field, steps_for(amount, MEGABYTE));
    else
        doc_put(arena, block, field, DOC_NUMBER,
                unit_decimal(arena, amount, meter == METER_CPU && !cores ? 1 : steps[meter]));
}

/* A queue's own work has the quota that its children leave. */
static total quota_for_lane(const struct queue *queue, enum meter meter, bool preemptible,
                            int64_t level)
{
    const struct use *use = &queue->lane->usage.meters[meter];
    total quota = ((preemptible ? use->allocated : use->non_preemptible) / steps[meter] + level) *
                  steps[meter];

    VEC_EACH(child, &queue->children)
        quota += *child == queue->lane ? 0 : (*child)->spec.allowances[meter].quota;
    return amount_clamp(quota);
}

/* Makes room for so many more steps in each queue above the work that lacks it. */
static void raise_allowances(const struct inquiry *inquiry, const struct remedy *remedy,
                             int64_t level, struct change *change)
{
    const struct workload *workload = inquiry->tally.contender.workload;
    enum meter meter = (enum meter)remedy->amount;
    int64_t step = steps[meter], height = 0;

    for (const struct queue *queue = workload->queue; queue && queue->parent;
         queue = queue->parent) {
        const struct sim_object *object = object_of(inquiry->scene, queue);
        const struct allowance *has = &queue->spec.allowances[meter];
        const struct use *use = &queue->usage.meters[meter];
        total limit = (use->allocated / step + level) * step;
        total quota = workload->preemptible ? limit : (use->non_preemptible / step + level) * step;

        if (queue == workload->queue)
            quota = GREATER(quota, quota_for_lane(queue, meter, workload->preemptible, level));
        if (!object || (meter != METER_GPU && kind_is_runai_queue(object->kind)))
            continue;
        if (str_equal(remedy->key, "quota") && !has->quota_waived && has->quota < quota &&
            height++ < remedy->step)
            set_allowance(change, object, meter, "quota", quota);
        if (has->limit < limit)
            set_allowance(change, object, meter, "limit", limit);
    }
}

static void add_allowances(const struct inquiry *inquiry, struct remedies *remedies)
{
    const struct contender *own = &inquiry->tally.contender;
    /* The last raises the quotas of its ancestors too. */
    const struct remedy ways[] = {
        {"raise-quota", .combines = true, .key = "limit"},
        {"raise-quota", .key = "quota", .step = 1},
        {"raise-quota", .combines = true, .key = "quota", .step = INT64_MAX}};

    for (size_t i = 0; i < ARRAY_LEN(ways); i++) {
        METER_EACH(meter) {
            struct remedy remedy = ways[i];

            remedy.apply = raise_allowances;
            remedy.amount = meter;
            remedy.most = steps_for(all_asked(inquiry->scene, meter), steps[meter]) + 1;
            if (own->asked[meter])
                VEC_PUSH(&remedies->list, remedy);
        }
    }
}

static void create_queue(const struct inquiry *inquiry, const struct remedy *remedy, int64_t level,
                         struct change *change)
{
    struct arena *arena = change->arena;
    const struct kind *kind = kind_at((size_t)remedy->amount);
    struct doc *spec =
        doc_put_object(arena, change_create(change, kind, NULL, remedy->value), "spec");

    (void)inquiry;
    if (kind_is_runai_queue(kind))
        doc_put_int(arena, spec, "deservedGpus", level - 1);
    else
        doc_put_int(arena, doc_put_object(arena, doc_put_object(arena, spec, "resources"), "gpu"),
                    "quota", level - 1);
    change_say(change, "create the %s '%s' with a quota of %s", kind->name, remedy->value,
               unit_words(arena, METER_GPU, (total)(level - 1) * GPU_UNIT));
}

static void add_missing_queue(const struct inquiry *inquiry, struct remedies *remedies)
{
    const struct queue *missing = inquiry->tally.contender.workload->queue->fault_at;

    while (missing->present && missing->declared_parent && !missing->declared_parent->present)
        missing = missing->declared_parent;
    if (!missing->present)
        VEC_PUSH(&remedies->list, {"create-queue", create_queue,
                                   steps_for(all_asked(inquiry->scene, METER_GPU), GPU_UNIT) + 1,
                                   true, .value = missing->name,
                                   .amount = (int64_t)kind_id(contender_queue_kind(missing))});
}

void remedies_of_queues(const struct inquiry *inquiry, struct remedies *remedies)
{
    const struct workload *workload = inquiry->tally.contender.workload;

    if (!workload || !workload->queue || workload->ticket)
        return;
    if (workload->queue->fault)
        add_missing_queue(inquiry, remedies);
    else
        add_allowances(inquiry, remedies);
}
