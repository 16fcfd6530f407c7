#include "client/records.h"

#include "dialect/core/conditions.h"
#include "dialect/kueue/demands.h"
#include "dialect/kueue/queues.h"
#include "dialect/restriction.h"
#include "dialect/runai/project.h"
#include "dialect/units.h"

/* In the order in which their trees are shown. */
static const struct {
    enum kind_id kind, parent;
    enum queue_selection selection;
} sorts[] = {
    {KIND_DEPARTMENT, KIND_DEPARTMENT, SELECT_DEPARTMENTS},
    {KIND_PROJECT, KIND_DEPARTMENT, SELECT_PROJECTS},
    {KIND_QUEUE, KIND_QUEUE, SELECT_ALL_QUEUES},
    {KIND_COHORT, KIND_COHORT, SELECT_ALL_QUEUES},
    {KIND_CLUSTER_QUEUE, KIND_COHORT, SELECT_ALL_QUEUES},
    {KIND_LOCAL_QUEUE, KIND_CLUSTER_QUEUE, SELECT_ALL_QUEUES},
};

static void put(struct arena *arena, struct doc *record, enum meter meter, const char *key,
                total amount)
{
    record_put_amount(arena, doc_put_object(arena, record, unit_of(meter)->key), key, meter,
                      amount);
}

static void put_divided(struct arena *arena, struct doc *record, const struct doc *object,
                        struct queue_reading reading)
{
    static const char *const parts[] = {"allocated", "requested", "fairShare"};
    const struct doc *status = doc_get(object, "status");

    doc_put_string(arena, record, "parent", reading.parent);
    METER_EACH(meter) {
        const struct allowance *allowance = &reading.spec.allowances[meter];

        if (!allowance->quota_waived)
            put(arena, record, meter, "quota", allowance->quota);
        put(arena, record, meter, "limit", allowance->limit);
        for (size_t i = 0; i < ARRAY_LEN(parts); i++) {
            const struct doc *amount = doc_get(doc_get(status, parts[i]), unit_of(meter)->key);

            if (amount)
                put(arena, record, meter, parts[i], quantity_amount(amount, meter));
        }
    }
    doc_put(arena, record, "weight", DOC_NUMBER,
            unit_decimal(arena, reading.spec.allowances[METER_GPU].weight, WEIGHT_UNIT));
    doc_put_int(arena, record, "running", doc_int(status, "runningPods", 0));
    doc_put_int(arena, record, "waiting", doc_int(status, "waitingPods", 0));
    remarks_release(&reading.remarks);
}

/* Users cannot read the setting strictKai, but it shows in the limits that the status reports. */
static struct queue_reading read_as_understood(const struct doc *queue)
{
    struct queue_reading reading = queue_read(queue, false);

    METER_EACH(meter) {
        const char *limit =
            doc_string(doc_get(doc_at(queue, "status.understood"), unit_of(meter)->key), "limit");

        if (reading.spec.allowances[meter].limit == AMOUNT_UNLIMITED && str_starts(limit, "0 ")) {
            remarks_release(&reading.remarks);
            return queue_read(queue, true);
        }
    }
    return reading;
}

static void put_terms(struct arena *arena, struct doc *record, const struct doc *object)
{
    doc_put_string(arena, record, "namespace", doc_string(object, "status.namespace"));
    for (enum work_class work = WORK_TRAINING; work <= WORK_INTERACTIVE; work++) {
        int64_t limit_ms = project_time_limit_ms(object, work);
        const struct doc *types = project_node_types(object, work);

        if (limit_ms)
            doc_put_string(arena, doc_put_object(arena, record, "timeLimits"),
                           work_class_name(work), duration_words(arena, limit_ms));
        if (types)
            doc_set(doc_put_object(arena, record, "nodeTypes"), work_class_name(work),
                    doc_copy(arena, types));
    }
}

static bool counts_in(const char *resource, enum meter meter)
{
    return demand_meters(resource) >> meter & 1;
}

/* Over all flavors. */
static void put_grants(struct arena *arena, struct doc *record,
                       struct cluster_queue_reading reading)
{
    const struct quota_grant *grants = reading.spec.grants;

    doc_put_string(arena, record, "parent", reading.cohort);
    METER_EACH(meter) {
        total quota = 0, more = 0;
        bool covered = false, capped = true;

        for (size_t i = 0; i < reading.spec.grant_count; i++) {
            if (!counts_in(grants[i].resource, meter))
                continue;

            int64_t scale = unit_of(meter)->steps / demand_steps(grants[i].resource);

            covered = true;
            quota += (total)grants[i].nominal * scale;
            more += reading.cohort ? (total)grants[i].borrowing_limit * scale : 0;
            capped &= !reading.cohort || grants[i].borrowing_limit != AMOUNT_UNLIMITED;
        }
        if (covered || meter == METER_GPU)
            put(arena, record, meter, "quota", quota);
        if (covered && capped)
            put(arena, record, meter, "limit", quota + more);
    }
}

static void put_reserved(struct arena *arena, struct doc *record, const struct doc *status)
{
    METER_EACH(meter) {
        total held = 0;
        bool covered = meter == METER_GPU;

        DOC_EACH(flavor, doc_get(status, "flavorsReservation")) {
            DOC_EACH(entry, doc_get(flavor, "resources")) {
                if (counts_in(str_or(doc_string(entry, "name"), ""), meter)) {
                    held += quantity_amount(doc_get(entry, "total"), meter);
                    covered = true;
                }
            }
        }
        if (status && covered)
            put(arena, record, meter, "allocated", held);
    }
    doc_put_int(arena, record, "running", doc_int(status, "admittedWorkloads", 0));
    doc_put_int(arena, record, "waiting", doc_int(status, "pendingWorkloads", 0));
}

static void put_state(struct arena *arena, struct doc *record, const struct doc *object)
{
    static const char *const types[] = {"NamespaceReady", "Active", "Ready"};
    const struct doc *status = doc_get(object, "status"), *trouble = NULL;
    const struct doc *remarks = doc_get(status, "ignored") ? doc_get(status, "ignored")
                                                           : doc_at(status, "understood.remarks");
    struct restriction restriction = restriction_of(object);

    for (size_t i = 0; i < ARRAY_LEN(types); i++) {
        if (condition_fails(status, types[i]))
            trouble = condition_find(status, types[i]);
    }
    if (doc_get(status, "conditions"))
        doc_put_string(arena, record, "status",
                       trouble                                ? doc_string(trouble, "reason")
                       : condition_holds(status, "OverQuota") ? "OverQuota"
                                                              : "Ready");
    if (!trouble && condition_holds(status, "OverQuota"))
        trouble = condition_find(status, "OverQuota");
    doc_put_string(arena, record, "message", doc_string(trouble, "message"));
    doc_put_string(arena, record, "onlyNamespaces", restriction.namespaces);
    doc_put_string(arena, record, "maxPriority", restriction.max_priority);
    if (remarks)
        doc_set(record, "remarks", doc_copy(arena, remarks));
}

static struct doc *record_of(struct arena *arena, enum kind_id kind, const struct doc *object,
                             bool has_default_department)
{
    struct doc *record = doc_new(arena, DOC_OBJECT, NULL);
    SCOPED(remarks) struct remarks remarks = {0};

    doc_put_string(arena, record, "name", object_name(object));
    doc_put_string(arena, record, "kind", kind_at(kind)->name);
    doc_put_string(arena, record, "namespace", object_namespace(object));
    if (kind == KIND_QUEUE) {
        put_divided(arena, record, object, read_as_understood(object));
    } else if (kind == KIND_PROJECT || kind == KIND_DEPARTMENT) {
        put_divided(arena, record, object,
                    kind == KIND_PROJECT ? project_read(object, has_default_department)
                                         : department_read(object));
        put_terms(arena, record, object);
    } else if (kind == KIND_LOCAL_QUEUE) {
        doc_put_string(arena, record, "parent", local_queue_read(object, &remarks).cluster_queue);
    } else {
        put_grants(
            arena, record,
            (kind == KIND_COHORT ? cohort_read : cluster_queue_read)(arena, object, &remarks));
    }
    if (kind == KIND_CLUSTER_QUEUE || kind == KIND_LOCAL_QUEUE)
        put_reserved(arena, record, doc_get(object, "status"));
    put_state(arena, record, object);
    return record;
}

struct branch {
    struct doc *record;
    const char *parent_key;
    struct branch *first_child, *next_sibling;
    bool has_parent, shown;
};

/* Returns the GPUs allocated in the subtree, which a Cohort's own status does not say. */
static total add_subtree(struct arena *arena, struct doc *records, struct branch *branch, int depth)
{
    total below = 0;

    if (branch->shown || depth > DOC_MAX_DEPTH)
        return 0;
    branch->shown = true;
    doc_put_int(arena, branch->record, "depth", depth);
    doc_append(records, NULL, branch->record);
    for (struct branch *child = branch->first_child; child; child = child->next_sibling)
        below += add_subtree(arena, records, child, depth + 1);
    if (str_equal(doc_string(branch->record, "kind"), kind_at(KIND_COHORT)->name))
        put(arena, branch->record, METER_GPU, "allocated", below);
    return quantity_amount(doc_at(branch->record, "gpu.allocated"), METER_GPU);
}

static struct doc *arrange(struct arena *arena, const struct call *calls,
                           enum queue_selection selection)
{
    bool has_default = doc_find(calls[0].object, "metadata.name", DEFAULT_DEPARTMENT);
    struct doc *records = doc_new(arena, DOC_ARRAY, NULL);
    SCOPED(map) struct map by_key = {0};
    VEC(struct branch *) all = {0};

    for (size_t i = 0; i < ARRAY_LEN(sorts); i++) {
        DOC_EACH(object,
                 (selection & sorts[i].selection) == sorts[i].selection ? calls[i].object : NULL) {
            struct branch *branch = ARENA_NEW(arena, struct branch, 1);

            branch->record = record_of(arena, sorts[i].kind, object, has_default);
            branch->parent_key = arena_printf(arena, "%d/%s", sorts[i].parent,
                                              str_or(doc_string(branch->record, "parent"), ""));
            map_put(&by_key, arena_printf(arena, "%d/%s", sorts[i].kind, object_name(object)),
                    branch);
            VEC_PUSH(&all, branch);
        }
    }
    for (size_t i = all.count; i-- > 0;) {
        struct branch *branch = all.items[i], *parent = map_get(&by_key, branch->parent_key);

        if (parent) {
            branch->has_parent = true;
            branch->next_sibling = parent->first_child;
            parent->first_child = branch;
        }
    }
    VEC_EACH(branch, &all) {
        if (!(*branch)->has_parent)
            add_subtree(arena, records, *branch, 0);
    }
    /* What is left lies on a cycle of parents. */
    VEC_EACH(branch, &all)
        add_subtree(arena, records, *branch, 0);
    VEC_RELEASE(&all);
    return records;
}

struct doc *queue_records(struct client *client, enum queue_selection selection,
                          const char *namespace, const char **gap, struct error *err)
{
    struct call calls[ARRAY_LEN(sorts)] = {0};
    bool any = false;

    /* Departments are always read: whether there is a default one decides a Project's parent. */
    for (size_t i = 0; i < ARRAY_LEN(sorts); i++) {
        if (i == 0 || (selection & sorts[i].selection) == sorts[i].selection)
            calls[i] = (struct call){VERB_LIST, kind_at(sorts[i].kind), namespace};
    }
    client_call_all(client, calls, ARRAY_LEN(calls));
    *gap = NULL;
    for (size_t i = 0; i < ARRAY_LEN(sorts); i++) {
        if ((selection & sorts[i].selection) != sorts[i].selection)
            continue;
        if (call_broke(&calls[i]) && !call_check(&calls[i], err))
            return NULL;
        any |= calls[i].object != NULL;
        *gap = str_or(*gap, calls[i].problem);
    }
    return any || error_set(err, "%s", *gap) ? arrange(&client->arena, calls, selection) : NULL;
}
