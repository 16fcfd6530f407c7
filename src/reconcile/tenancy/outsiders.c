/* Pods that hold GPUs and are charged to no queue. They shrink what the queues can share, and no
 * guarantee can take the GPUs back, so an administrator should know of them. */
#include "dialect/runai/project.h"
#include "dialect/units.h"
#include "reconcile/state.h"
#include "reconcile/view.h"

/* Of events, for one namespace. */
#define WARNING_INTERVAL_MS HOUR_MS

struct outsider {
    struct pod_entry *entry;
    struct link link;
    char scheduler[];
};

static int64_t gpus_of(const struct pod_entry *entry)
{
    const struct pod_facts *facts = &entry->pod.facts;

    return facts->node && facts->shape ? facts->shape->request.basic[METER_GPU] : 0;
}

void outsider_observe(struct reconciler *reconciler, struct pod_entry *entry, const struct doc *doc)
{
    if (doc && gpus_of(entry) && !entry->outsider) {
        const char *scheduler = str_or(doc_string(doc, "spec.schedulerName"), "default-scheduler");

        entry->outsider = xcalloc(1, sizeof(struct outsider) + strlen(scheduler) + 1);
        entry->outsider->entry = entry;
        memcpy(entry->outsider->scheduler, scheduler, strlen(scheduler) + 1);
        list_add(&reconciler->tenancy.new_outsiders, &entry->outsider->link);
    } else if (entry->outsider && (!doc || !gpus_of(entry))) {
        list_remove(&entry->outsider->link);
        free(STEAL(entry->outsider));
    }
}

static bool is_here(const struct reconciler *reconciler, const struct outsider *outsider)
{
    return !node_is_elsewhere(reconciler, outsider->entry->pod.facts.node->name);
}

static struct namespace_entry *namespace_of(const struct reconciler *reconciler,
                                            const struct outsider *outsider)
{
    return map_get(&reconciler->shelves[KIND_NAMESPACE].objects, outsider->entry->object.namespace);
}

static const char *words_of(struct reconciler *reconciler, const struct outsider *outsider)
{
    const struct namespace_entry *namespace = namespace_of(reconciler, outsider);
    struct arena *arena = &reconciler->scratch;

    return arena_printf(arena, "it holds %s outside any queue, since its scheduler is '%.64s'%s",
                        unit_words(arena, METER_GPU, gpus_of(outsider->entry)), outsider->scheduler,
                        namespace && namespace->imposes_scheduler
                            ? "; " ENFORCE_SCHEDULER_ANNOTATION
                              " acts only on new pods, and through the webhook"
                            : "");
}

static void warn(struct reconciler *reconciler, const struct outsider *outsider)
{
    struct namespace_entry *namespace = namespace_of(reconciler, outsider);

    if (!namespace || reconciler->now_ms < namespace->quiet_until_ms ||
        !is_here(reconciler, outsider))
        return;
    namespace->quiet_until_ms = reconciler->now_ms + WARNING_INTERVAL_MS;
    chores_warn(reconciler, &outsider->entry->object, "GpusOutsideQueues",
                words_of(reconciler, outsider));
    arena_release(&reconciler->scratch);
}

void outsiders_report(struct reconciler *reconciler)
{
    struct tenancy_state *tenancy = &reconciler->tenancy;

    LIST_EACH(outsider, &tenancy->new_outsiders, struct outsider, link) {
        list_add(&tenancy->outsiders, &outsider->link);
        warn(reconciler, outsider);
    }
}

static total gpus_in(const struct reconciler *reconciler, const struct list *outsiders)
{
    total sum = 0;

    LIST_EACH(outsider, outsiders, struct outsider, link)
        sum += is_here(reconciler, outsider) ? gpus_of(outsider->entry) : 0;
    return sum;
}

static total gpus_left_in(const struct queue *queue)
{
    return queue->lane && queue->kind == QUEUE_DIVIDED && !queue->present
               ? queue->lane->usage.meters[METER_GPU].allocated
               : 0;
}

total outsiders_gpus(const struct reconciler *reconciler)
{
    total sum = gpus_in(reconciler, &reconciler->tenancy.new_outsiders) +
                gpus_in(reconciler, &reconciler->tenancy.outsiders);

    MAP_EACH(queue, &reconciler->engine->queues, struct queue)
        sum += gpus_left_in(queue);
    return sum;
}

static void audit_list(struct reconciler *reconciler, const struct list *outsiders,
                       struct findings *findings)
{
    LIST_EACH(outsider, outsiders, struct outsider, link) {
        const struct object *pod = &outsider->entry->object;

        if (!is_here(reconciler, outsider))
            continue;
        findings_add(findings, (struct finding){SEVERITY_WARNING, pod->kind->name, pod->namespace,
                                                pod->name, words_of(reconciler, outsider)});
        arena_release(&reconciler->scratch);
    }
}

void outsiders_audit(struct reconciler *reconciler, struct findings *findings)
{
    struct arena *arena = &reconciler->scratch;

    audit_list(reconciler, &reconciler->tenancy.new_outsiders, findings);
    audit_list(reconciler, &reconciler->tenancy.outsiders, findings);
    MAP_EACH(queue, &reconciler->engine->queues, struct queue) {
        if (!gpus_left_in(queue))
            continue;
        findings_add(
            findings,
            (struct finding){SEVERITY_WARNING, space_kind(queue->space)->name, NULL, queue->name,
                             arena_printf(arena,
                                          "it does not exist, so its running work holds "
                                          "%s outside any queue",
                                          unit_words(arena, METER_GPU, gpus_left_in(queue)))});
        arena_release(arena);
    }
}
