/* What an administrator can change of ClusterQueues and LocalQueues. */
#include "dialect/kueue/demands.h"
#include "sim/explain/inquiry.h"

#define PLAIN_FLAVOR "default-flavor"

static void create_local_queue(const struct inquiry *inquiry, const struct remedy *remedy,
                               int64_t level, struct change *change)
{
    const struct contender *own = &inquiry->tally.contender;
    struct doc *doc =
        change_create(change, kind_at(KIND_LOCAL_QUEUE), own->namespace, own->local_queue);

    (void)level;
    doc_put_string(change->arena, doc_put_object(change->arena, doc, "spec"), "clusterQueue",
                   remedy->value);
    change_say(change, "create the LocalQueue '%s' for ClusterQueue '%s'", own->local_queue,
               remedy->value);
}

/* Returns the ClusterQueue that it is likeliest to be for, or NULL. */
static const struct sim_object *add_missing_local_queue(const struct inquiry *inquiry,
                                                        struct remedies *remedies)
{
    const struct sim_object *first = NULL;
    const char *name = inquiry->tally.contender.local_queue;
    size_t count = 0;

    for (int alike = 1; alike >= 0; alike--) {
        LIST_EACH(queue, &inquiry->scene->sim->others, struct sim_object, listed) {
            if (kind_id(queue->kind) != KIND_CLUSTER_QUEUE || count == MOST_VARIANTS ||
                (str_equal(queue->name, name) || str_resembles(queue->name, name)) != alike)
                continue;
            VEC_PUSH(&remedies->list,
                     {"create-queue", create_local_queue, 1, !count, .value = queue->name});
            first = count++ ? first : queue;
        }
    }
    return first;
}

static void create_flavor(const struct inquiry *inquiry, const struct remedy *remedy, int64_t level,
                          struct change *change)
{
    (void)inquiry, (void)level;
    change_create(change, kind_at(KIND_FLAVOR), NULL, remedy->value);
    change_say(change, "create the ResourceFlavor '%s'", remedy->value);
}

static void lift_stop(const struct inquiry *inquiry, const struct remedy *remedy, int64_t level,
                      struct change *change)
{
    (void)inquiry, (void)level;
    doc_put_string(change->arena, doc_get(change_edit(change, remedy->object, EDIT_PATCH), "spec"),
                   "stopPolicy", "None");
    change_say(change, "lift the stopPolicy of %s '%s'", remedy->object->kind->name,
               remedy->object->name);
}

static void select_namespace(const struct inquiry *inquiry, const struct remedy *remedy,
                             int64_t level, struct change *change)
{
    struct arena *arena = change->arena;
    struct doc *spec =
        doc_put_object(arena, change_edit(change, remedy->object, EDIT_PATCH), "spec");
    const char *namespace = inquiry->roots[0]->namespace;

    (void)level;
    doc_put_string(
        arena,
        doc_put_object(arena, doc_put_object(arena, spec, "namespaceSelector"), "matchLabels"),
        "kubernetes.io/metadata.name", namespace);
    change_say(change, "open ClusterQueue '%s' to the namespace '%s'", remedy->object->name,
               namespace);
}

static void add_stop(const struct sim_object *queue, struct remedies *remedies)
{
    if (queue && !str_equal(str_or(doc_string(queue->doc, "spec.stopPolicy"), "None"), "None"))
        VEC_PUSH(&remedies->list, {"open-queue", lift_stop, 1, true, .object = queue});
}

/* The node of a copy that stands where `wanted` does in the original. */
static struct doc *counterpart(const struct doc *original, struct doc *copy,
                               const struct doc *wanted)
{
    struct doc *found = original == wanted ? copy : NULL, *twin = doc_first(copy);

    for (const struct doc *child = doc_first(original); child && twin && !found;
         child = child->next, twin = twin->next)
        found = counterpart(child, twin, wanted);
    return found;
}

static void raise_grant(const struct inquiry *inquiry, const struct remedy *remedy, int64_t level,
                        struct change *change)
{
    const struct sim_object *queue = remedy->object;
    struct doc *value =
        counterpart(given_doc(queue), change_edit(change, queue, EDIT_PATCH), remedy->doc);
    const char *raised =
        demand_quantity(change->arena, remedy->key, remedy->amount + (total)level * remedy->step);

    (void)inquiry;
    value->type = DOC_STRING;
    value->text = raised;
    change_say(change, "raise the %s of %s%s%s in ClusterQueue '%s' from %s to %s", value->key,
               remedy->key, remedy->value ? " of flavor " : "", str_or(remedy->value, ""),
               queue->name, remedy->doc->text, raised);
}

static total demanded(const struct ticket *ticket, const char *resource)
{
    total sum = 0;

    for (size_t i = 0; ticket && i < ticket->set_count; i++) {
        const struct ticket_set *set = &ticket->sets[i];

        for (size_t j = 0; j < set->demand_count; j++) {
            if (str_equal(set->demands[j].resource, resource))
                sum += (total)set->count * set->demands[j].amount;
        }
    }
    return sum;
}

/* Up to what all tickets ask of the remedy's resource, if the work asks for it at all. */
static void add_by_demand(const struct inquiry *inquiry, struct remedy remedy,
                          struct remedies *remedies)
{
    const struct scene *scene = inquiry->scene;
    total sum = demanded(inquiry->tally.contender.workload->ticket, remedy.key);

    for (size_t i = 0; sum && i < scene->contender_count; i++)
        sum += demanded(scene->contenders[i].workload->ticket, remedy.key);
    remedy.step = str_equal(remedy.key, "memory") ? GIBIBYTE : demand_steps(remedy.key);
    remedy.most = steps_for(sum, remedy.step);
    VEC_PUSH(&remedies->list, remedy);
}

static void put_grant(struct arena *arena, struct doc *holder, const char *resource,
                      const char *quota)
{
    struct doc *entry = doc_put_object(arena, doc_ensure_array(arena, holder, "resources"), NULL);

    doc_put_string(arena, entry, "name", resource);
    doc_put_string(arena, entry, "nominalQuota", quota);
}

/* In every flavor of its first group. */
static void cover(const struct inquiry *inquiry, const struct remedy *remedy, int64_t level,
                  struct change *change)
{
    struct arena *arena = change->arena;
    struct doc *spec =
        doc_put_object(arena, change_edit(change, remedy->object, EDIT_PATCH), "spec");
    struct doc *group = doc_first(doc_get(spec, "resourceGroups"));
    const char *quota = demand_quantity(arena, remedy->key, (total)level * remedy->step);

    (void)inquiry;
    if (doc_is(group, DOC_OBJECT))
        doc_put_string(arena, doc_ensure_array(arena, group, "coveredResources"), NULL,
                       remedy->key);
    else
        put_grant(arena, spec, remedy->key, quota);
    DOC_EACH(flavor, doc_get(group, "flavors")) {
        if (doc_is(flavor, DOC_OBJECT))
            put_grant(arena, flavor, remedy->key, quota);
    }
    change_say(change, "have ClusterQueue '%s' cover %s, with a quota of %s", remedy->object->name,
               remedy->key, quota);
}

/* With just what the work asks for, and with the flavor and the LocalQueue if those are missing. */
static void create_cluster_queue(const struct inquiry *inquiry, const struct remedy *remedy,
                                 int64_t level, struct change *change)
{
    const struct ticket *ticket = inquiry->tally.contender.workload->ticket;
    struct arena *arena = change->arena;

    if (str_empty(remedy->value))
        return;

    struct doc *spec = doc_put_object(
        arena, change_create(change, kind_at(KIND_CLUSTER_QUEUE), NULL, remedy->value), "spec");
    struct doc *group = doc_put_object(arena, doc_put_array(arena, spec, "resourceGroups"), NULL);
    struct doc *covered = doc_put_array(arena, group, "coveredResources");
    struct doc *flavor = doc_put_object(arena, doc_put_array(arena, group, "flavors"), NULL);

    doc_put_object(arena, spec, "namespaceSelector");
    doc_put_string(arena, flavor, "name", PLAIN_FLAVOR);
    for (size_t i = 0; i < ticket->set_count; i++) {
        for (size_t j = 0; j < ticket->sets[i].demand_count; j++) {
            const char *resource = ticket->sets[i].demands[j].resource;

            if (doc_find(covered, "", resource))
                continue;
            doc_put_string(arena, covered, NULL, resource);
            put_grant(arena, flavor, resource,
                      demand_quantity(arena, resource, demanded(ticket, resource)));
        }
    }
    change_say(change, "create the ClusterQueue '%s' with the quota that it needs", remedy->value);
    if (!sim_find(inquiry->scene->sim, kind_at(KIND_FLAVOR), NULL, PLAIN_FLAVOR))
        create_flavor(inquiry, &(struct remedy){.value = PLAIN_FLAVOR}, level, change);
    if (!remedy->object)
        create_local_queue(inquiry, remedy, level, change);
}

static bool covers(const struct doc *spec, const char *resource)
{
    DOC_EACH(group, doc_get(spec, "resourceGroups")) {
        if (doc_find(doc_get(group, "coveredResources"), "", resource))
            return true;
    }
    return doc_find(doc_get(spec, "resources"), "name", resource);
}

static void add_uncovered(const struct inquiry *inquiry, const struct sim_object *queue,
                          struct remedies *remedies)
{
    const struct ticket *ticket = inquiry->tally.contender.workload->ticket;
    SCOPED(map) struct map seen = {0};

    for (size_t i = 0; i < ticket->set_count; i++) {
        for (size_t j = 0; j < ticket->sets[i].demand_count; j++) {
            const char *resource = ticket->sets[i].demands[j].resource;

            if (!map_get(&seen, resource) && !covers(doc_get(queue->doc, "spec"), resource))
                add_by_demand(inquiry,
                              (struct remedy){"cover-resource", cover, .combines = true,
                                              .object = queue, .key = resource},
                              remedies);
            map_put(&seen, resource, remedies);
        }
    }
}

static void add_grants(const struct inquiry *inquiry, struct remedy remedy, const char *field,
                       const struct doc *resources, struct remedies *remedies)
{
    DOC_EACH(entry, resources) {
        struct error unused;

        remedy.key = doc_string(entry, "name");
        remedy.doc = doc_get(entry, field);
        if (remedy.key && remedy.doc &&
            demand_read(remedy.doc, remedy.key, false, &remedy.amount, &unused))
            add_by_demand(inquiry, remedy, remedies);
    }
}

static void add_cluster_queue(const struct inquiry *inquiry, const struct sim_object *queue,
                              struct remedies *remedies)
{
    const struct doc *spec = doc_get(given_doc(queue), "spec");

    for (int nominal = 0; nominal < 2; nominal++) {
        const char *field = nominal ? "nominalQuota" : "borrowingLimit";
        struct remedy remedy = {"raise-quota", raise_grant, .combines = nominal, .object = queue};

        add_grants(inquiry, remedy, field, doc_get(spec, "resources"), remedies);
        DOC_EACH(group, doc_get(spec, "resourceGroups")) {
            DOC_EACH(flavor, doc_get(group, "flavors")) {
                remedy.value = doc_string(flavor, "name");
                if (!nominal && remedy.value &&
                    !sim_find(inquiry->scene->sim, kind_at(KIND_FLAVOR), NULL, remedy.value))
                    VEC_PUSH(&remedies->list,
                             {"create-flavor", create_flavor, 1, true, .value = remedy.value});
                add_grants(inquiry, remedy, field, doc_get(flavor, "resources"), remedies);
            }
        }
    }
}

void remedies_of_admission(const struct inquiry *inquiry, struct remedies *remedies)
{
    const struct contender *own = &inquiry->tally.contender;
    struct sim *sim = inquiry->scene->sim;
    const struct sim_object *local =
        sim_find(sim, kind_at(KIND_LOCAL_QUEUE), own->namespace, own->local_queue);
    const struct sim_object *queue =
        local ? sim_find(sim, kind_at(KIND_CLUSTER_QUEUE), NULL,
                         str_or(doc_string(local->doc, "spec.clusterQueue"), ""))
              : add_missing_local_queue(inquiry, remedies);

    add_stop(local, remedies);
    add_stop(queue, remedies);
    if (!queue) {
        VEC_PUSH(&remedies->list,
                 {"create-queue", create_cluster_queue, 1, true, .object = local,
                  .value = local ? doc_string(local->doc, "spec.clusterQueue") : own->local_queue});
        return;
    }
    if (!doc_at(queue->doc, "spec.namespaceSelector"))
        VEC_PUSH(&remedies->list, {"open-queue", select_namespace, 1, true, .object = queue});
    add_uncovered(inquiry, queue, remedies);
    add_cluster_queue(inquiry, queue, remedies);
}
