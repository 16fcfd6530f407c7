#include "reconcile/view.h"

#include "reconcile/state.h"

enum {
    DEEPEST_INDENT = 16
};

static int by_name_backward(const void *a, const void *b)
{
    return strcmp(((const struct queue_view *)b)->queue->key,
                  ((const struct queue_view *)a)->queue->key);
}

struct queue_view *view_queues(struct reconciler *reconciler, struct arena *arena, size_t *count)
{
    const struct engine *engine = reconciler->engine;
    struct queue_view *views = ARENA_NEW(arena, struct queue_view, engine->queues.count);
    VEC(struct queue_view) stack = {0};

    *count = 0;
    VEC_PUSH(&stack, {.queue = &engine->top});
    while (stack.count) {
        struct queue_view view = VEC_POP(&stack);
        const struct queue *queue = view.queue;
        size_t first_child = stack.count;
        /* A cohort needs no object. */
        bool exists =
            queue->present || (queue->kind == QUEUE_COHORT &&
                               (queue->children.count || !queue_is_elsewhere(reconciler, queue)));

        VEC_EACH(child, &queue->children) {
            if (*child != queue->lane)
                VEC_PUSH(&stack, {.queue = *child, .indent = view.indent + exists});
        }
        qsort(stack.items + first_child, stack.count - first_child, sizeof(view), by_name_backward);
        if (!exists)
            continue;
        view.parent = queue->declared_parent ? queue->declared_parent->name : NULL;
        view.label = arena_printf(
            arena, "%*s%s", 2 * (int)LESSER(view.indent, (size_t)DEEPEST_INDENT), "", queue->name);
        view.trouble = queues_trouble(reconciler, arena, queue).message;
        view.kind = space_kind(queue->space)->name;
        view.gpus = queue->spec.allowances[METER_GPU];
        view.demand = queue->usage;
        if (queue->quota)
            view_describe_cohort_tree(reconciler, arena, &view);
        views[(*count)++] = view;
    }
    VEC_RELEASE(&stack);
    return views;
}

const struct queue *view_next_changed_queue(struct reconciler *reconciler)
{
    const struct queue *queue;

    do
        queue = LIST_POP(&reconciler->engine->changed_queues, struct queue, changed);
    while (queue && (!queue->lane || queue_is_elsewhere(reconciler, queue)));
    return queue;
}

static int by_number(const void *a, const void *b)
{
    return COMPARE(*(const uint16_t *)a, *(const uint16_t *)b);
}

static struct device_list devices_of(const struct reconciler *reconciler, struct arena *arena,
                                     const struct pod_facts *facts)
{
    const struct fraction *fraction = &facts->shape->fraction;
    size_t count = (size_t)fraction->count;
    uint16_t *numbers = ARENA_NEW(arena, uint16_t, count);

    for (size_t i = 0; i < count; i++)
        numbers[i] = sharing_device_number(reconciler, facts->node, fraction->devices[i]);
    qsort(numbers, count, sizeof(*numbers), by_number);
    return (struct device_list){numbers, count};
}

struct pod_view view_pod(struct reconciler *reconciler, struct arena *arena, const char *namespace,
                         const char *name)
{
    const struct pod_entry *entry = store_find(reconciler, kind_at(KIND_POD), namespace, name);
    const struct managed_pod *pod = entry ? entry->managed : NULL;
    struct pod_view view = {.ours = pod && !pod->foreign};

    if (entry && entry->pod.facts.shape)
        view.gpus = entry->pod.facts.shape->request.basic[METER_GPU];
    if (entry && entry->pod.facts.shape && entry->pod.facts.shape->fraction.landed)
        view.devices = devices_of(reconciler, arena, &entry->pod.facts);
    if (!pod)
        return view;
    if (pod->group) {

        view.pod_group = arena_strdup(arena, group_name(pod->group));
        view.workload = arena_strdup(arena, group_title(reconciler, pod->group));
        view.queue = pod->group->workload.queue;
    }
    if (pod->admission && entry->pod.facts.workload) {
        view.workload = arena_strdup(arena, kueue_title(entry->pod.facts.workload));
        view.queue =
            *entry->pod.facts.workload->queue->name ? entry->pod.facts.workload->queue : NULL;
    }
    if (pod_waits(pod) || pod->binding == BINDING_PREPARING) {
        struct explanation why;

        pod_explain(reconciler, pod, &why);
        view.reason = why.reason;
        view.message = arena_strdup(arena, why.message);
        arena_release(&reconciler->scratch);
    }
    return view;
}

void cluster_view_add(struct cluster_view *view, const struct reconciler *reconciler)
{
    struct usage used = {0};

    LIST_EACH(node, &reconciler->engine->present_nodes, struct node, listed) {
        view->nodes++;
        view->gpus += node->accounts[METER_GPU].capacity;
        LIST_EACH(pod, &node->pods, struct pod, on_node)
            usage_charge_meters(&used, &pod->facts.shape->request,
                                (struct charge){.allocated = !pod->seat});
    }
    view->gpus_outside += outsiders_gpus(reconciler);
    view->gpus_used += used.meters[METER_GPU].allocated;
}
