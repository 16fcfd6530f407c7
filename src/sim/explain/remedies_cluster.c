/* What an administrator can change: queues and nodes. */
#include "dialect/core/meta.h"
#include "dialect/kai/queue.h"
#include "dialect/kueue/demands.h"
#include "dialect/units.h"
#include "sim/explain/inquiry.h"

#define HOSTNAME_LABEL "kubernetes.io/hostname"

enum {
    MOST_VARIANTS = 6, /* of one type of remedy */
    MOST_NEW_NODES = 1024,
    MEGABYTE = 1000000,
    GIBIBYTE = 1 << 30
};

/* Amounts are raised by whole GPUs, cores and gibibytes. */
static const int64_t steps[METER_COUNT] = {GPU_UNIT, CPU_UNIT, GIBIBYTE};

static int64_t steps_for(total amount, int64_t step)
{
    return amount_clamp((amount + step - 1) / step);
}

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

static void add_admission(const struct inquiry *inquiry, struct remedies *remedies)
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
    if (!queue)
        return;
    if (!doc_at(queue->doc, "spec.namespaceSelector"))
        VEC_PUSH(&remedies->list, {"open-queue", select_namespace, 1, true, .object = queue});
    add_uncovered(inquiry, queue, remedies);
    add_cluster_queue(inquiry, queue, remedies);
}

static bool is_cordoned(const struct sim_object *object)
{
    return kind_id(object->kind) == KIND_NODE && doc_bool(object->doc, "spec.unschedulable", false);
}

static void drop_passing_taints(struct doc *spec, const char *prefix)
{
    struct doc *taints = doc_get(spec, "taints");

    for (struct doc *taint = doc_first(taints), *next; taint; taint = next) {
        next = taint->next;
        if (str_starts(doc_string(taint, "key"), prefix))
            doc_remove_element(taints, taint);
    }
}

static void uncordon(const struct inquiry *inquiry, const struct remedy *remedy, int64_t level,
                     struct change *change)
{
    const char *last = NULL;
    int64_t done = 0;

    (void)remedy;
    LIST_EACH(node, &inquiry->scene->sim->others, struct sim_object, listed) {
        if (!is_cordoned(node) || done++ >= level)
            continue;

        struct doc *spec = doc_get(change_edit(change, node, EDIT_PATCH), "spec");

        doc_remove(spec, "unschedulable");
        drop_passing_taints(spec, "node.kubernetes.io/unschedulable");
        last = node->name;
    }
    if (level == 1)
        change_say(change, "uncordon the node '%s'", last);
    else
        change_say(change, "uncordon %lld nodes", (long long)level);
}

static const struct doc *offer_of(const struct doc *node)
{
    return doc_at(node,
                  doc_at(node, "status.allocatable") ? "status.allocatable" : "status.capacity");
}

static void add_copies(const struct inquiry *inquiry, const struct remedy *remedy, int64_t level,
                       struct change *change)
{
    const struct sim_object *model = remedy->object;
    struct arena *arena = change->arena;

    for (long long made = 0, number = 1; made < level; number++) {
        const char *name = arena_printf(arena, "like-%.40s-%lld", model->name, number);

        if (sim_find(inquiry->scene->sim, model->kind, NULL, name))
            continue;

        struct doc *node = change_create(change, model->kind, NULL, name);
        struct doc *labels = doc_copy_top(arena, doc_at(model->doc, "metadata.labels"));
        const struct doc *taints = doc_at(model->doc, "spec.taints");

        if (doc_get(labels, HOSTNAME_LABEL))
            doc_put_string(arena, labels, HOSTNAME_LABEL, name);
        doc_set(doc_get(node, "metadata"), "labels", labels);
        if (taints) {
            doc_set(doc_put_object(arena, node, "spec"), "taints", doc_copy(arena, taints));
            drop_passing_taints(doc_get(node, "spec"), "node.kubernetes.io/");
        }
        doc_set(doc_put_object(arena, node, "status"), "allocatable",
                doc_copy_top(arena, offer_of(model->doc)));
        made++;
    }
    change_say(change, "add %lld node%s like '%s'", (long long)level, plural(level), model->name);
}

/* Whether the node has all the labels that the pod, or else the job's template, selects. */
static bool is_selected(const struct inquiry *inquiry, const struct sim_object *node)
{
    const struct sim_object *pod = inquiry->tally.first_waiting;

    DOC_EACH(label, pod ? doc_at(pod->doc, "spec.nodeSelector")
                        : doc_at(inquiry->roots[0]->doc, "spec.template.spec.nodeSelector")) {
        if (label->key && !str_equal(meta_label(node->doc, label->key), doc_scalar(label, "")))
            return false;
    }
    return true;
}

static bool has_gpus(const struct sim_object *node)
{
    DOC_EACH(amount, offer_of(node->doc)) {
        if (amount->key && strstr(amount->key, "/gpu") && !str_equal(doc_scalar(amount, ""), "0"))
            return true;
    }
    return false;
}

/* One model for each sort of node, those that the work selects first. */
static void add_nodes(const struct inquiry *inquiry, struct remedies *remedies)
{
    const struct scene *scene = inquiry->scene;
    uint64_t seen[MOST_VARIANTS];
    size_t count = 0;
    int64_t cordoned = 0, pods = 0;

    for (size_t i = 0; i < scene->contender_count; i++)
        pods += scene->contenders[i].waiting_pods;
    LIST_EACH(node, &scene->sim->others, struct sim_object, listed)
        cordoned += is_cordoned(node);
    VEC_PUSH(&remedies->list, {"uncordon", uncordon, LESSER(cordoned, MOST_NEW_NODES)});
    for (int selected = 1; selected >= 0; selected--) {
        LIST_EACH(node, &scene->sim->others, struct sim_object, listed) {
            if (kind_id(node->kind) != KIND_NODE || count == MOST_VARIANTS ||
                is_selected(inquiry, node) != selected ||
                (inquiry->tally.contender.asked[METER_GPU] && !has_gpus(node)))
                continue;

            uint64_t sort =
                hash_number(doc_hash(offer_of(node->doc), NULL) ^
                                doc_hash(doc_at(node->doc, "metadata.labels"), HOSTNAME_LABEL),
                            doc_count(doc_at(node->doc, "spec.taints")));
            size_t i = 0;

            while (i < count && seen[i] != sort)
                i++;
            if (i < count)
                continue;
            seen[count++] = sort;
            VEC_PUSH(&remedies->list,
                     {"add-nodes", add_copies,
                      LESSER(pods + inquiry->tally.contender.waiting_pods, MOST_NEW_NODES), true,
                      .object = node});
        }
    }
}

void remedies_of_cluster(const struct inquiry *inquiry, struct remedies *remedies)
{
    const struct contender *own = &inquiry->tally.contender;
    size_t first = remedies->list.count;

    if (!own->workload)
        return;
    if (own->local_queue)
        add_admission(inquiry, remedies);
    else if (own->workload->queue && own->workload->queue->fault)
        add_missing_queue(inquiry, remedies);
    else if (own->workload->queue && !own->workload->ticket)
        add_allowances(inquiry, remedies);
    add_nodes(inquiry, remedies);
    for (size_t i = first; i < remedies->list.count; i++)
        remedies->list.items[i].by_administrator = true;
}
