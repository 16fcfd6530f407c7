/* What pods inherit from: their owners, their namespace, and priority classes. */
#include "dialect/runai/project.h"
#include "reconcile/state.h"

static bool update_owner(struct reconciler *reconciler, struct object *object,
                         const struct doc *doc)
{
    struct owner_entry *entry = (struct owner_entry *)object;
    const struct workload_kind *row = object->kind->workload;
    SCOPED(gang_rule) struct gang_rule former = entry->rule;
    bool changed = meta_read(&entry->meta, doc);
    struct error err;

    class_installer_observe(reconciler, doc);
    changed |= kueue_observe_owner(reconciler, entry, doc);
    entry->rule = (struct gang_rule){0};

    bool sound =
        !row->read_gang || row->read_gang(doc, doc_at(doc, row->spec_path), &entry->rule, &err);
    const char *problem = sound ? NULL : err.message;

    if (!sound)
        gang_rule_release(&entry->rule);
    changed |= !str_equal(problem, entry->problem) || !gang_rule_equal(&former, &entry->rule);
    xstrset(&entry->problem, problem);

    int64_t deadline_ms = row->deadline_path ? seconds_at(doc, row->deadline_path, 0) : 0;
    bool replaces_pods = !row->replaces_pods || row->replaces_pods(doc);

    changed |= deadline_ms != entry->deadline_ms || replaces_pods != entry->replaces_pods;

    struct off_switch off_switch = off_switch_read(object->kind, doc);

    changed |= off_switch.off != entry->off_switch.off;
    entry->off_switch = off_switch;
    entry->deadline_ms = deadline_ms;
    entry->replaces_pods = replaces_pods;
    return changed;
}

static void release_owner(struct reconciler *reconciler, struct object *object)
{
    struct owner_entry *entry = (struct owner_entry *)object;

    kueue_observe_owner(reconciler, entry, NULL);
    meta_release(&entry->meta);
    gang_rule_release(&entry->rule);
    free(entry->problem);
}

const struct keeper owner_keeper = {sizeof(struct owner_entry), update_owner, release_owner};

static bool update_namespace(struct reconciler *reconciler, struct object *object,
                             const struct doc *doc)
{
    struct namespace_entry *entry = (struct namespace_entry *)object;
    AUTO_FREE struct pairs *former = entry->labels;
    bool imposes = str_equal(meta_annotation(doc, ENFORCE_SCHEDULER_ANNOTATION), "true");

    entry->labels = doc_pairs(doc_at(doc, "metadata.labels"), NULL);
    entry->age = meta_age(doc);
    entry->deleting = doc_at(doc, "metadata.deletionTimestamp") != NULL;
    reconciler->kueue.context_stale |= imposes != entry->imposes_scheduler;
    entry->imposes_scheduler = imposes;
    homes_touch(reconciler);
    if (!former || !pairs_equal(former, entry->labels)) {
        kueue_touch(reconciler, object->name);
        companies_review(reconciler, object->name);
    }
    return !pairs_equal(former, entry->labels);
}

static void release_namespace(struct reconciler *reconciler, struct object *object)
{
    companies_review(reconciler, object->name);
    kueue_touch(reconciler, object->name);
    homes_touch(reconciler);
    free(((struct namespace_entry *)object)->labels);
}

const struct keeper namespace_keeper = {sizeof(struct namespace_entry), update_namespace,
                                        release_namespace};

struct priority_class_entry {
    struct object object;
    int64_t value;
    bool global_default;
};

static void touch_all_groups(struct reconciler *reconciler, struct object *unused)
{
    (void)unused;
    kueue_touch(reconciler, NULL);
    MAP_EACH(group, &reconciler->groups, struct group)
        group_touch(reconciler, group);
}

static bool update_priority_class(struct reconciler *reconciler, struct object *object,
                                  const struct doc *doc)
{
    struct priority_class_entry *entry = (struct priority_class_entry *)object;

    entry->value = doc_int(doc, "value", 0);
    entry->global_default = doc_bool(doc, "globalDefault", false);
    touch_all_groups(reconciler, object);
    return false;
}

const struct keeper priority_class_keeper = {sizeof(struct priority_class_entry),
                                             update_priority_class, touch_all_groups};

bool priority_of_class(const struct reconciler *reconciler, const char *name, int64_t *value)
{
    const struct priority_class_entry *entry =
        map_get(&reconciler->shelves[KIND_PRIORITY_CLASS].objects, name);

    if (entry)
        *value = entry->value;
    return entry || class_builtin_priority(name, value);
}

const char *priority_default_class(const struct reconciler *reconciler)
{
    const struct priority_class_entry *lowest = NULL;

    MAP_EACH(entry, &reconciler->shelves[KIND_PRIORITY_CLASS].objects,
             struct priority_class_entry) {
        if (entry->global_default && (!lowest || entry->value < lowest->value ||
                                      (entry->value == lowest->value &&
                                       strcmp(entry->object.name, lowest->object.name) < 0)))
            lowest = entry;
    }
    return lowest ? lowest->object.name : NULL;
}

int64_t priority_by_default(const struct reconciler *reconciler)
{
    int64_t value = DEFAULT_PRIORITY;

    priority_of_class(reconciler, priority_default_class(reconciler), &value);
    return value;
}
