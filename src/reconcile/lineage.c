/* The walk from a pod up to its top owner. */
#include "reconcile/state.h"

/* What was looked up on the way, found or not. */
struct trail {
    struct {
        const struct kind *kind;
        const char *name;
    } steps[LINEAGE_MAX_LENGTH];
    size_t length;
};

static void *look_up(const struct reconciler *reconciler, struct trail *trail,
                     const struct kind *kind, const char *namespace, const char *name)
{
    trail->steps[trail->length].kind = kind;
    trail->steps[trail->length++].name = name;
    return store_find(reconciler, kind, namespace, name);
}

/* Fills in what is known of the owner, unless it is another scheduler's pod. */
static bool describe(const struct object *object, struct ancestor *ancestor)
{
    if (kind_id(object->kind) == KIND_POD) {
        const struct managed_pod *pod = ((const struct pod_entry *)object)->managed;

        if (!pod)
            return false;
        ancestor->meta = &pod->meta;
    } else {
        const struct owner_entry *owner = (const struct owner_entry *)object;

        ancestor->meta = &owner->meta;
        ancestor->rule = owner->rule.gang.sets.count ? &owner->rule : NULL;
        ancestor->problem = owner->problem;
        ancestor->deadline_ms = owner->deadline_ms;
        ancestor->replaces_pods = owner->replaces_pods;
    }
    ancestor->kind = object->kind;
    return true;
}

static bool is_unread(const struct reconciler *reconciler, const struct kind *kind)
{
    const struct shelf *shelf = &reconciler->shelves[kind_id(kind)];

    return kind->optional && (!shelf->listing_done || shelf->unserved);
}

/* Adds the part that the pod names, if its owner's kind has such parts. */
static bool add_named_part(const struct reconciler *reconciler, const struct ancestor *owner,
                           struct lineage *lineage, struct trail *trail)
{
    const struct kind *kind = owner->kind ? kind_named_by_pods(owner->kind->workload) : NULL;
    const char *name =
        kind ? pairs_get(lineage->chain->meta->labels, owner->kind->workload->part_label) : NULL;

    if (str_empty(name) || lineage->length + 2 > LINEAGE_MAX_LENGTH)
        return true;

    const struct object *part = look_up(reconciler, trail, kind, owner->self.namespace, name);

    if (!part)
        return false;
    lineage->chain[lineage->length] = (struct ancestor){object_reference(part)};
    return describe(part, &lineage->chain[lineage->length++]);
}

static bool walk(const struct reconciler *reconciler, const struct managed_pod *pod,
                 struct lineage *lineage, struct trail *trail)
{
    static const struct meta unknown = {0};
    const struct object *self = &pod->entry->object;
    const struct namespace_entry *namespace =
        look_up(reconciler, trail, kind_at(KIND_NAMESPACE), NULL, self->namespace);

    lineage->chain[0] = (struct ancestor){object_reference(self), &pod->meta, self->kind};
    lineage->length = 1;
    lineage->namespace_labels = namespace ? namespace->labels : NULL;
    lineage->project =
        namespace && namespace->tenant ? homes_project_of(reconciler, self->namespace) : NULL;
    lineage->pool_label = pool_label(reconciler);
    lineage->policy = &reconciler->policy.grouping;
    if (!namespace)
        return false;
    for (const struct pairs *owner = pod->meta.owner;
         owner && lineage->length < LINEAGE_MAX_LENGTH;) {
        struct ancestor next = {{pairs_get(owner, "apiVersion"), pairs_get(owner, "kind"),
                                 self->namespace, pairs_get(owner, "name"),
                                 pairs_get(owner, "uid")},
                                &unknown};
        const struct kind *kind = kind_find(next.self.api_version, next.self.kind);
        const struct object *object = NULL;

        if (kind && kind_id(kind) >= KIND_POD) {
            object = look_up(reconciler, trail, kind, self->namespace, next.self.name);
            if (object ? !str_equal(object->uid, next.self.uid) : !is_unread(reconciler, kind)) {
                lineage->length = 1;
                return false;
            }
        }
        /* An owner that allot does not read ends the walk below it. Pods directly under one still
         * share a group. */
        if (!(object && describe(object, &next)) && lineage->length > 1)
            break;
        if (!add_named_part(reconciler, &next, lineage, trail)) {
            lineage->length = 1;
            return false;
        }
        lineage->chain[lineage->length++] = next;
        owner = next.meta->owner;
    }
    return true;
}

bool lineage_of(const struct reconciler *reconciler, const struct managed_pod *pod,
                struct lineage *lineage)
{
    struct trail trail = {0};

    return walk(reconciler, pod, lineage, &trail);
}

void lineage_forget(struct reconciler *reconciler, struct managed_pod *pod)
{
    while (pod->dependency_count)
        store_undepend(reconciler, &pod->dependencies[--pod->dependency_count]);
    free(STEAL(pod->dependencies));
}

bool lineage_follow(struct reconciler *reconciler, struct managed_pod *pod, struct lineage *lineage)
{
    struct trail trail = {0};
    bool complete = walk(reconciler, pod, lineage, &trail);

    lineage_forget(reconciler, pod);
    pod->dependencies = xcalloc(trail.length, sizeof(*pod->dependencies));
    pod->dependency_count = trail.length;
    for (size_t i = 0; i < trail.length; i++) {
        pod->dependencies[i].pod = pod;
        store_depend(reconciler, &pod->dependencies[i], trail.steps[i].kind,
                     pod->entry->object.namespace, trail.steps[i].name);
    }
    if (!complete) {
        hold_set(&pod->unresolved, "OwnerNotFound",
                 "it belongs to %s '%s', which does not exist, or which allot may not read",
                 trail.steps[trail.length - 1].kind->name, trail.steps[trail.length - 1].name);
    }
    return complete;
}
