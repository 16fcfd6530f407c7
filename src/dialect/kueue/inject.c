#include "dialect/kueue/inject.h"

#include "dialect/core/meta.h"
#include "dialect/kueue/job.h"
#include "dialect/kueue/names.h"
#include "dialect/kueue/workload.h"
#include "format/json.h"

enum {
    VERSION = 1
};

/* The maps of an update, and the part of a template that holds each. */
static const struct pair maps[] = {
    {"labels", "metadata"}, {"annotations", "metadata"}, {"nodeSelector", "spec"}};

static const struct doc *find_equal(const struct doc *list, const struct doc *wanted)
{
    DOC_EACH(element, list) {
        if (doc_hash(element, NULL) == doc_hash(wanted, NULL))
            return element;
    }
    return NULL;
}

/* Notes in `added` whatever was not there before. */
static bool apply(struct arena *arena, struct doc *template, const struct doc *update,
                  struct doc *added, struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(maps); i++) {
        const struct doc *entries = doc_get(update, maps[i].key);

        DOC_EACH(entry, doc_is(entries, DOC_OBJECT) ? entries : NULL) {
            struct doc *map =
                doc_put_object(arena, doc_put_object(arena, template, maps[i].value), maps[i].key);
            const char *had = doc_scalar(doc_get(map, entry->key), ""),
                       *value = str_or(doc_scalar(entry, ""), "");

            if (had && !str_equal(had, value))
                return error_set(err, "%s has %.100s=%.64s, and its admission calls for '%.64s'",
                                 maps[i].key, entry->key, had, value);
            if (!had) {
                doc_put_string(arena, map, entry->key, value);
                doc_put_string(arena, doc_put_object(arena, added, maps[i].key), entry->key, value);
            }
        }
    }
    DOC_EACH(toleration, doc_get(update, "tolerations")) {
        struct doc *list =
            doc_ensure_array(arena, doc_put_object(arena, template, "spec"), "tolerations");

        if (!find_equal(list, toleration)) {
            doc_append(list, NULL, doc_copy(arena, toleration));
            doc_append(doc_ensure_array(arena, added, "tolerations"), NULL,
                       doc_copy(arena, toleration));
        }
    }
    return true;
}

static void put_label(struct arena *arena, struct doc *update, const char *key, const char *value)
{
    if (!str_empty(value) && strlen(value) <= LONGEST_LABEL_BYTES)
        doc_put_string(arena, doc_put_object(arena, update, "labels"), key, value);
}

static bool apply_admission(const struct injection *injection, const char *set_name,
                            struct doc *template, struct doc *added, struct error *err)
{
    struct arena *arena = injection->arena;
    const struct doc *workload = injection->workload;
    const struct doc *assignment =
        workload_assignment(workload, workload_find_set(workload, set_name));
    struct doc *own = doc_new(arena, DOC_OBJECT, NULL);

    put_label(arena, own, KUEUE_POD_SET, set_name);
    put_label(arena, own, KUEUE_LOCAL_QUEUE, doc_string(workload, "spec.queueName"));
    put_label(arena, own, KUEUE_CLUSTER_QUEUE,
              doc_string(workload, "status.admission.clusterQueue"));
    doc_put_string(arena, doc_put_object(arena, own, "annotations"), KUEUE_WORKLOAD,
                   doc_string(workload, "metadata.name"));
    if (!apply(arena, template, own, added, err))
        return false;
    DOC_EACH(name, doc_get(assignment, "flavors")) {
        const struct doc *flavor = injection->find_flavor(injection->context, doc_string(name, ""));
        struct doc *update = doc_copy_top(arena, doc_get(flavor, "spec"));

        if (doc_get(update, "nodeLabels"))
            doc_set(update, "nodeSelector", doc_copy(arena, doc_get(update, "nodeLabels")));
        if (!apply(arena, template, update, added, err))
            return false;
    }
    DOC_EACH(check, doc_at(workload, "status.admissionChecks")) {
        if (!apply(arena, template, doc_find(doc_get(check, "podSetUpdates"), "name", set_name),
                   added, err))
            return false;
    }
    return true;
}

/* Leaves no empty map or list behind. */
static void prune(struct doc *parent, const char *key)
{
    if (doc_is(parent, DOC_OBJECT) && !doc_first(doc_get(parent, key)))
        doc_remove(parent, key);
}

static void remove_key(struct doc *parent, const char *map, const char *key)
{
    if (doc_get(doc_get(parent, map), key)) {
        doc_remove(doc_get(parent, map), key);
        prune(parent, map);
    }
}

static const char *const gate_names[] = {KUEUE_GATE, KUEUE_TOPOLOGY_GATE};

bool pod_has_kueue_gate(const struct doc *pod)
{
    const struct doc *gates = doc_at(pod, "spec.schedulingGates");

    for (size_t i = 0; i < ARRAY_LEN(gate_names); i++) {
        if (doc_find(gates, "name", gate_names[i]))
            return true;
    }
    return false;
}

void pod_remove_kueue_gates(struct doc *template)
{
    struct doc *spec = doc_get(template, "spec"), *gates = doc_get(spec, "schedulingGates");

    for (size_t i = 0; i < ARRAY_LEN(gate_names); i++)
        doc_remove_element(gates, doc_find(gates, "name", gate_names[i]));
    prune(spec, "schedulingGates");
}

bool inject_pod(const struct injection *injection, const char *set_name, struct doc *pod,
                struct error *err)
{
    struct doc *spec = doc_get(pod, "spec");
    struct doc *selector = doc_copy(injection->arena, doc_get(spec, "nodeSelector"));
    bool gated = doc_first(doc_get(spec, "schedulingGates"));

    if (!apply_admission(injection, set_name, pod, doc_new(injection->arena, DOC_OBJECT, NULL),
                         err))
        return false;
    pod_remove_kueue_gates(pod);
    /* Only a gated pod's selector can change. */
    if (!gated)
        doc_remove(spec, "nodeSelector");
    if (!gated && selector)
        doc_set(spec, "nodeSelector", selector);
    return true;
}

static void replace_count(struct arena *arena, struct doc *job, const char *key, int64_t count,
                          struct doc *record)
{
    struct doc *spec = doc_get(job, "spec");

    doc_put_int(arena, doc_put_object(arena, record, "replaced"), key, doc_int(spec, key, 1));
    doc_put_int(arena, spec, key, count);
}

static bool inject_sets(const struct injection *injection, struct doc *job,
                        const struct job_sets *sets, struct error *err)
{
    struct arena *arena = injection->arena;
    struct doc *record = doc_new(arena, DOC_OBJECT, NULL);
    SCOPED(text) struct text text = {0};

    doc_put_int(arena, record, "version", VERSION);
    for (const struct job_set *set = sets->items; set < sets->items + sets->count; set++) {
        struct doc *added = doc_put_object(arena, doc_put_object(arena, record, "sets"), set->name);
        int64_t granted = workload_granted(injection->workload,
                                           workload_find_set(injection->workload, set->name));

        if (!apply_admission(injection, set->name, set->template, added, err))
            return error_wrap(err, "pod set '%s'", set->name);
        if (set->home) {
            doc_set(set->home, set->home_key, set->template);
            doc_put_bool(arena, added, "template", true);
        }
        if (set->least && granted < set->count) {
            replace_count(arena, job, "parallelism", granted, record);
            if (str_equal(meta_annotation(job, KUEUE_COMPLETIONS_FOLLOW), "true"))
                replace_count(arena, job, "completions", granted, record);
        }
    }
    json_write(&text, record);
    doc_put_string(arena, doc_put_object(arena, doc_get(job, "metadata"), "annotations"),
                   INJECTED_ANNOTATION, arena_strdup(arena, text.bytes));
    return true;
}

bool job_is_injected(const struct doc *job, const struct job_sets *sets)
{
    for (size_t i = 0; i < LESSER(sets->count, (size_t)JOB_MAX_SETS); i++) {
        if (meta_label(sets->items[i].template, KUEUE_POD_SET))
            return true;
    }
    return meta_annotation(job, INJECTED_ANNOTATION) || meta_annotation(job, KUEUE_STOPPING);
}

bool inject_job(const struct injection *injection, const struct kind *kind, struct doc *job,
                struct error *err)
{
    struct job_sets sets;

    if (!job_read(injection->arena, kind, job, &sets, err))
        return false;
    job_set_suspended(injection->arena, kind, job, false);
    /* One that was suspended by hand only has to go on. */
    return job_is_injected(job, &sets) || inject_sets(injection, job, &sets, err);
}

static void take_out(struct doc *template, const struct doc *added)
{
    struct doc *spec = doc_get(template, "spec");

    for (size_t i = 0; i < ARRAY_LEN(maps); i++) {
        DOC_EACH(entry, doc_get(added, maps[i].key))
            remove_key(doc_get(template, maps[i].value), maps[i].key, str_or(entry->key, ""));
    }
    DOC_EACH(toleration, doc_get(added, "tolerations")) {
        doc_remove_element(doc_get(spec, "tolerations"),
                           find_equal(doc_get(spec, "tolerations"), toleration));
        prune(spec, "tolerations");
    }
}

static void restore_from_set(struct arena *arena, struct doc *job, const struct job_set *set,
                             const struct doc *original)
{
    static const char *const keys[] = {"nodeSelector", "tolerations"};
    struct doc *spec = doc_get(set->template, "spec");

    for (size_t i = 0; i < ARRAY_LEN(keys); i++) {
        const struct doc *value = doc_get(doc_at(original, "template.spec"), keys[i]);

        doc_remove(spec, keys[i]);
        if (doc_first(value))
            doc_set(spec, keys[i], doc_copy(arena, value));
    }
    if (!set->least || set->count >= pod_set_size(original))
        return;
    doc_put_int(arena, doc_get(job, "spec"), "parallelism", pod_set_size(original));
    if (str_equal(meta_annotation(job, KUEUE_COMPLETIONS_FOLLOW), "true"))
        doc_put_int(arena, doc_get(job, "spec"), "completions", pod_set_size(original));
}

static const struct doc *read_record(struct arena *arena, const struct doc *job)
{
    const char *text = meta_annotation(job, INJECTED_ANNOTATION);
    struct error unused;

    if (!text)
        return NULL;

    AUTO(json_reader) struct json_reader *reader = json_reader_new();
    const struct doc *record = json_read(reader, arena, text, strlen(text), &unused);

    return doc_int(record, "version", 0) == VERSION ? record : NULL;
}

void restore_job(struct arena *arena, const struct kind *kind, struct doc *job,
                 const struct doc *workload)
{
    static const char *const labels[] = {KUEUE_POD_SET, KUEUE_LOCAL_QUEUE, KUEUE_CLUSTER_QUEUE};
    static const char *const counts[] = {"parallelism", "completions"};
    const struct doc *record = read_record(arena, job);
    struct job_sets sets;
    struct error unused;

    if (!job_read(arena, kind, job, &sets, &unused))
        return;
    for (const struct job_set *set = sets.items; set < sets.items + sets.count; set++) {
        const struct doc *added = doc_get(doc_get(record, "sets"), set->name);
        struct doc *metadata = doc_get(set->template, "metadata");
        bool had_metadata = doc_first(metadata);

        if (record)
            take_out(set->template, added);
        else if (workload_find_set(workload, set->name))
            restore_from_set(arena, job, set, workload_find_set(workload, set->name));
        for (size_t i = 0; i < ARRAY_LEN(labels); i++)
            remove_key(metadata, "labels", labels[i]);
        remove_key(metadata, "annotations", KUEUE_WORKLOAD);
        pod_remove_kueue_gates(set->template);
        if (had_metadata)
            prune(set->template, "metadata");
        if (set->home_key && doc_bool(added, "template", false))
            doc_remove(doc_get(job, "spec"), set->home_key);
    }
    for (size_t i = 0; i < ARRAY_LEN(counts); i++) {
        int64_t count = doc_int(doc_get(record, "replaced"), counts[i], -1);

        if (count >= 0)
            doc_put_int(arena, doc_get(job, "spec"), counts[i], count);
    }
    remove_key(doc_get(job, "metadata"), "annotations", INJECTED_ANNOTATION);
    remove_key(doc_get(job, "metadata"), "annotations", KUEUE_STOPPING);
}
