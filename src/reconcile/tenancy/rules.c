/* Which queue a name means, and whether that queue takes the work. A restriction evicts nothing: it
 * keeps pods from starting, and caps the priority of those that run. */
#include "dialect/restriction.h"
#include "reconcile/kueue/objects.h"

void tenancy_touch(struct reconciler *reconciler)
{
    reconciler->tenancy.rules_stale = true;
    reconciler->settled = false;
}

void tenancy_settle(struct reconciler *reconciler)
{
    homes_settle(reconciler);
    if (!reconciler->tenancy.rules_stale)
        return;
    reconciler->tenancy.rules_stale = false;
    MAP_EACH(group, &reconciler->groups, struct group)
        group_touch(reconciler, group);
}

static const struct queue_entry *entry_named(const struct reconciler *reconciler,
                                             enum queue_space space, const char *name)
{
    return map_get(&reconciler->shelves[kind_id(space_kind(space))].objects, name);
}

enum queue_space tenancy_find_queue(const struct reconciler *reconciler, const char *name,
                                    enum queue_space first)
{
    if (entry_named(reconciler, first, name))
        return first;
    for (enum queue_space space = SPACE_QUEUE; space < SPACE_COUNT; space++) {
        if (entry_named(reconciler, space, name))
            return space;
    }
    return first;
}

PRINTF_LIKE(4, 5)
static void refuse(struct reconciler *reconciler, struct applicant *applicant, const char *reason,
                   const char *format, ...)
{
    SCOPED(text) struct text message = {0};
    va_list arguments;

    if (applicant->reason)
        return;
    va_start(arguments, format);
    text_vprintf(&message, format, arguments);
    va_end(arguments);
    applicant->reason = reason;
    applicant->message = arena_strdup(&reconciler->scratch, message.bytes);
}

static bool read_priority(const struct reconciler *reconciler, const struct object *queue,
                          const char *text, int64_t *value)
{
    const struct doc *class =
        kind_is_kueue(queue->kind) ? kept_doc(reconciler, KIND_WORKLOAD_CLASS, text) : NULL;

    *value = doc_int(class, "value", 0);
    return class || str_to_int64(text, value) || priority_of_class(reconciler, text, value);
}

void tenancy_apply(struct reconciler *reconciler, const struct object *queue, const struct doc *doc,
                   struct applicant *applicant)
{
    struct restriction restriction = restriction_of(doc);
    int64_t highest, of_inference;

    if (!restriction_admits_namespace(&restriction, applicant->namespace)) {
        refuse(reconciler, applicant, "NamespaceNotAllowed",
               "%s '%s' takes no work from namespace '%s'; it is restricted to '%.200s'",
               queue->kind->name, queue->name, applicant->namespace, restriction.namespaces);
    }
    if (!restriction.max_priority)
        return;
    if (!read_priority(reconciler, queue, restriction.max_priority, &highest)) {
        refuse(reconciler, applicant, "PriorityNotAllowed",
               "the highest priority that %s '%s' allows is that of class '%.64s', which does not "
               "exist",
               queue->kind->name, queue->name, restriction.max_priority);
        return;
    }
    priority_of_class(reconciler, "inference", &of_inference);
    applicant->bars_inference |= highest < of_inference;
    if (applicant->priority > highest) {
        refuse(reconciler, applicant, "PriorityNotAllowed",
               "its priority, %lld, is above the %lld that %s '%s' allows",
               (long long)applicant->priority, (long long)highest, queue->kind->name, queue->name);
        applicant->priority = highest;
    }
}

/* A Project that lists its namespaces itself is judged by that list instead. */
static void keep_to_own_namespaces(struct reconciler *reconciler, const struct queue_entry *entry,
                                   struct applicant *applicant)
{
    const char *name = entry->object.name;
    struct restriction restriction = restriction_of(entry->doc);

    if (entry->queue->space == SPACE_DEPARTMENT) {
        refuse(reconciler, applicant, "NamespaceNotAllowed",
               "Department '%s' takes no work but that of its Projects, by the setting "
               "restrictProjects",
               name);
    } else if (!str_equal(homes_project_of(reconciler, applicant->namespace), name) &&
               !restriction.namespaces) {
        refuse(reconciler, applicant, "NamespaceNotAllowed",
               "Project '%s' takes work only from its own namespaces, and '%s' is not one of them",
               name, applicant->namespace);
    }
}

void tenancy_judge(struct reconciler *reconciler, enum queue_space space, const char *queue,
                   struct applicant *applicant)
{
    const struct queue_entry *entry = entry_named(reconciler, space, queue);

    if (entry && space != SPACE_QUEUE && reconciler->policy.restricts_projects)
        keep_to_own_namespaces(reconciler, entry, applicant);
    /* Parents may form a cycle. An unusable queue says so itself. */
    for (size_t steps = reconciler->engine->queues.count; entry && steps; steps--) {
        if (entry->restricts && !entry->queue->spec.unusable)
            tenancy_apply(reconciler, &entry->object, entry->doc, applicant);
        entry = queues_parent(entry);
    }
}
