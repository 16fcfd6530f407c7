#include "dialect/kueue/workload.h"

#include "base/sha1.h"
#include "dialect/core/meta.h"
#include "dialect/core/request.h"
#include "dialect/kinds/rows.h"
#include "dialect/kueue/names.h"
#include "dialect/kueue/topology_request.h"

enum {
    MOST_PODS = 1000000
};

const char *workload_name_for(struct arena *arena, const struct reference *owner,
                              const char *replica)
{
    const char *slash = strchr(owner->api_version, '/');
    const char *name = replica ? arena_printf(arena, "%s-%s", owner->name, replica) : owner->name;
    uint32_t digest = sha1_prefix(arena_printf(arena, "%s\n%.*s\n%s\n%s", owner->kind,
                                               slash ? (int)(slash - owner->api_version) : 0,
                                               owner->api_version, name, owner->uid));

    return write_name(arena, arena_printf(arena, "%s-%s", row_lower(arena, owner->kind), name),
                      arena_printf(arena, "-%05x", digest >> 12));
}

static void put_copy(struct arena *arena, struct doc *parent, const char *key,
                     const struct doc *value)
{
    if (value)
        doc_set(parent, key, doc_copy(arena, value));
}

/* A pod's only fractions are quantities, which upstream's schema takes as strings alone. */
static void quote_fractions(struct doc *doc)
{
    if (doc_is(doc, DOC_NUMBER) && strpbrk(doc->text, ".eE"))
        doc->type = DOC_STRING;
    DOC_EACH(child, doc)
        quote_fractions(child);
}

static void put_set(struct arena *arena, struct doc *list, const struct job_set *set)
{
    struct doc *entry = doc_put_object(arena, list, NULL),
               *template = doc_put_object(arena, entry, "template");
    struct doc *metadata = doc_put_object(arena, template, "metadata"), *request;
    struct error unused;

    doc_put_string(arena, entry, "name", set->name);
    if (topology_request_of(arena, set, &request, &unused) && request)
        doc_set(entry, "topologyRequest", request);
    doc_put_int(arena, entry, "count", set->count);
    if (set->least && set->least < set->count)
        doc_put_int(arena, entry, "minCount", set->least);
    put_copy(arena, metadata, "labels", doc_at(set->template, "metadata.labels"));
    put_copy(arena, metadata, "annotations", doc_at(set->template, "metadata.annotations"));
    put_copy(arena, template, "spec", doc_get(set->template, "spec"));
    if (set->sidecar)
        doc_append(doc_ensure_array(arena, doc_put_object(arena, template, "spec"), "containers"),
                   NULL, doc_copy(arena, set->sidecar));
    quote_fractions(template);
}

void workload_put_class(struct arena *arena, struct doc *spec, struct workload_class class)
{
    const char *group = class.of_pods ? "scheduling.k8s.io" : KUEUE_GROUP;
    const char *kind = class.of_pods ? "PriorityClass" : "WorkloadPriorityClass";

    doc_put_int(arena, spec, "priority", class.value);
    doc_remove(spec, "priorityClassRef");
    doc_remove(spec, "priorityClassName");
    doc_remove(spec, "priorityClassSource");
    if (!class.name)
        return;

    struct doc *reference = doc_put_object(arena, spec, "priorityClassRef");

    doc_put_string(arena, reference, "group", group);
    doc_put_string(arena, reference, "kind", kind);
    doc_put_string(arena, reference, "name", class.name);
    doc_put_string(arena, spec, "priorityClassName", class.name);
    doc_put_string(arena, spec, "priorityClassSource",
                   arena_printf(arena, "%s/%s", group, row_lower(arena, kind)));
}

struct workload_class workload_read_class(const struct doc *workload)
{
    const struct doc *spec = doc_get(workload, "spec");
    const char *group =
        str_or(doc_string(spec, "priorityClassRef.group"), doc_string(spec, "priorityClassSource"));

    return (struct workload_class){str_or(doc_string(spec, "priorityClassRef.name"),
                                          str_or(doc_string(spec, "priorityClassName"), NULL)),
                                   !str_starts(group, KUEUE_GROUP), doc_int(spec, "priority", 0)};
}

struct doc *workload_manifest(struct arena *arena, const struct workload_source *source)
{
    const struct kind *kind = kind_at(KIND_WORKLOAD);
    struct doc *workload = doc_new(arena, DOC_OBJECT, NULL),
               *spec = doc_put_object(arena, workload, "spec");
    struct doc *metadata = write_header(
        arena, workload,
        &(struct reference){kind->api_versions[0], kind->name, source->namespace, source->name});
    struct doc *labels = doc_put_object(arena, metadata, "labels"),
               *sets = doc_put_array(arena, spec, "podSets");
    int64_t seconds;

    DOC_EACH(key, source->copied_labels) {
        if (doc_is(key, DOC_STRING))
            doc_put_string(arena, labels, key->text, meta_label(source->described, key->text));
    }
    DOC_EACH(annotation, doc_at(source->described, "metadata.annotations")) {
        if (str_starts(annotation->key, "provreq." KUEUE) ||
            str_equal(annotation->key, KUEUE_GATED_BY) || str_equal(annotation->key, KUEUE_ELASTIC))
            put_copy(arena, doc_put_object(arena, metadata, "annotations"), annotation->key,
                     annotation);
    }
    doc_put_string(arena, spec, "queueName", str_or(source->queue, NULL));
    workload_put_class(arena, spec, source->class);
    if (str_to_int64(meta_label(source->described, KUEUE_MAX_EXEC_TIME), &seconds))
        doc_put_int(arena, spec, "maximumExecutionTimeSeconds", seconds);
    for (size_t i = 0; i < source->sets->count; i++)
        put_set(arena, sets, &source->sets->items[i]);
    return workload;
}

void workload_add_owner(struct arena *arena, struct doc *workload, const struct reference *owner,
                        bool controller)
{
    struct doc *metadata = doc_put_object(arena, workload, "metadata");
    struct doc *references = doc_ensure_array(arena, metadata, "ownerReferences");

    if (doc_find(references, "uid", owner->uid))
        return;

    struct doc *reference = doc_put_object(arena, references, NULL);

    doc_put_string(arena, reference, "apiVersion", owner->api_version);
    doc_put_string(arena, reference, "kind", owner->kind);
    doc_put_string(arena, reference, "name", owner->name);
    doc_put_string(arena, reference, "uid", owner->uid);
    if (controller) {
        doc_put_bool(arena, reference, "controller", true);
        doc_put_string(arena, doc_put_object(arena, metadata, "labels"), KUEUE_JOB_UID, owner->uid);
    }
}

int64_t pod_set_size(const struct doc *set)
{
    return row_count(set, "count", 1);
}

const struct doc *workload_find_set(const struct doc *workload, const char *name)
{
    DOC_EACH(set, doc_at(workload, "spec.podSets")) {
        if (str_equal(pod_set_name(set), name))
            return set;
    }
    return NULL;
}

const struct doc *workload_assignment(const struct doc *workload, const struct doc *set)
{
    DOC_EACH(assignment, doc_at(workload, "status.admission.podSetAssignments")) {
        if (str_equal(pod_set_name(assignment), pod_set_name(set)))
            return assignment;
    }
    return NULL;
}

int64_t workload_granted(const struct doc *workload, const struct doc *set)
{
    return row_count(workload_assignment(workload, set), "count", pod_set_size(set));
}

int64_t workload_reclaimable(const struct doc *workload, const struct doc *set)
{
    return row_count(
        doc_find(doc_at(workload, "status.reclaimablePods"), "name", pod_set_name(set)), "count",
        0);
}

static void check_set(const struct doc *workload, const struct doc *set, struct remarks *remarks)
{
    SCOPED(arena) struct arena arena = {0};
    const char *name = pod_set_name(set);
    int64_t count = doc_int(set, "count", 1), least = doc_int(set, "minCount", count);
    struct resources request;
    struct set_wish wish;
    struct error err;

    if (workload_find_set(workload, name) != set)
        remark(remarks, SEVERITY_ERROR, "two pod sets are named '%.64s'", name);
    if (count < 0 || count > MOST_PODS)
        remark(remarks, SEVERITY_ERROR, "pod set '%.64s': count: expected from 0 to %d, got %lld",
               name, MOST_PODS, (long long)count);
    else if (least > count || (least < 1 && count))
        remark(remarks, SEVERITY_ERROR, "pod set '%.64s': minCount: expected from 1 to its count",
               name);
    if (!request_of_pod(&arena, doc_get(set, "template"), &request, &err) ||
        !pod_set_read_wish(&arena, set, &wish, &err))
        remark(remarks, SEVERITY_ERROR, "pod set '%.64s': %s", name, err.message);
    DOC_EACH(container, doc_at(set, "template.spec.containers")) {
        if (doc_at(container, "resources.requests.pods"))
            remark(remarks, SEVERITY_ERROR, "pod set '%.64s': a container may not ask for 'pods'",
                   name);
    }
}

void workload_check(const struct doc *workload, struct remarks *remarks)
{
    const struct doc *sets = doc_at(workload, "spec.podSets");
    size_t flexible = 0;

    if (!doc_is(sets, DOC_ARRAY) || !doc_first(sets) || doc_count(sets) > JOB_MAX_SETS) {
        remark(remarks, SEVERITY_ERROR, "spec.podSets: expected from 1 to %d pod sets",
               JOB_MAX_SETS);
        return;
    }
    DOC_EACH(set, sets) {
        check_set(workload, set, remarks);
        flexible += doc_get(set, "minCount") != NULL;
    }
    if (flexible > 1)
        remark(remarks, SEVERITY_ERROR, "only one pod set may have a minCount");
    if (doc_int(workload, "spec.maximumExecutionTimeSeconds", 1) < 1)
        remark(remarks, SEVERITY_ERROR, "spec.maximumExecutionTimeSeconds must be 1 or more");
    if (doc_first(doc_at(workload, "spec.preemptionGates")))
        remark(remarks, SEVERITY_NOTE,
               "spec.preemptionGates is ignored: it preempts as its ClusterQueue allows");
}

const char *workload_unsupported(const struct doc *workload)
{
    return str_equal(meta_annotation(workload, KUEUE_ELASTIC), "true")
               ? "it is an elastic job (" KUEUE_ELASTIC
                 "), which this version of allot does not support"
               : NULL;
}

uint64_t workload_request_hash(const struct doc *pod)
{
    SCOPED(arena) struct arena arena = {0};
    struct resources request;
    struct error unused;

    request_of_pod(&arena, pod, &request, &unused);

    uint64_t hash = hash_bytes(0, request.basic, sizeof(request.basic));

    for (size_t i = 0; i < request.named_count; i++)
        hash = hash_number(hash_string(hash, request.named[i].name),
                           (uint64_t)request.named[i].amount);
    return hash;
}

uint64_t workload_role_hash(const struct doc *pod)
{
    static const char *const paths[] = {"spec.nodeSelector", "spec.affinity", "spec.tolerations",
                                        "spec.runtimeClassName", "spec.priorityClassName"};
    uint64_t hash = workload_request_hash(pod);

    for (size_t i = 0; i < ARRAY_LEN(paths); i++)
        hash = hash_number(hash, doc_hash(doc_at(pod, paths[i]), NULL));
    return hash;
}

bool workload_covers(const struct doc *stored, const struct doc *wanted)
{
    DOC_EACH(set, doc_at(wanted, "spec.podSets")) {
        const struct doc *had = workload_find_set(stored, pod_set_name(set));

        if (!had || workload_request_hash(doc_get(had, "template")) !=
                        workload_request_hash(doc_get(set, "template")))
            return false;
        if (pod_set_size(set) != pod_set_size(had) &&
            !(doc_get(had, "minCount") && pod_set_size(set) == workload_granted(stored, had)))
            return false;
    }
    return doc_count(doc_at(stored, "spec.podSets")) == doc_count(doc_at(wanted, "spec.podSets")) &&
           doc_int(stored, "spec.maximumExecutionTimeSeconds", 0) ==
               doc_int(wanted, "spec.maximumExecutionTimeSeconds", 0);
}
