/* What the webhook changes. Every change is idempotent, since the API server may ask twice. */
#include "base/text.h"
#include "dialect/core/meta.h"
#include "dialect/core/pod.h"
#include "dialect/core/volumes.h"
#include "dialect/core/writes.h"
#include "dialect/kueue/job.h"
#include "dialect/kueue/names.h"
#include "reconcile/review_scope.h"
#include "reconcile/review_sharing.h"

struct mutation {
    struct arena *arena;
    const struct review_context *context;
    const struct kind *kind;
    const char *namespace;
    struct doc *object; /* a copy that shares nothing */
};

/* `part` is "labels" or "annotations". A NULL value removes the key. */
static void set_meta(struct arena *arena, struct doc *object, const char *part, const char *key,
                     const char *value)
{
    if (value)
        doc_put_string(arena,
                       doc_put_object(arena, doc_put_object(arena, object, "metadata"), part), key,
                       value);
    else
        doc_remove(doc_get(doc_get(object, "metadata"), part), key);
}

static bool is_managed(const struct mutation *m, const struct doc *object)
{
    return review_manages(m->context, m->kind, m->namespace, object);
}

static void default_queue(const struct mutation *m)
{
    if (review_takes_default_queue(m->context, m->kind, m->namespace, m->object))
        set_meta(m->arena, m->object, "labels", KUEUE_QUEUE, KUEUE_DEFAULT_NAME);
}

static void default_priority(const struct mutation *m)
{
    if (m->context->has_default_priority && !meta_label(m->object, KUEUE_PRIORITY_CLASS))
        set_meta(m->arena, m->object, "labels", KUEUE_PRIORITY_CLASS, KUEUE_DEFAULT_NAME);
}

static bool may_take_over(const struct mutation *m, const struct doc *pod)
{
    return !m->context->blind_to_volumes || !pod_has_volumes(doc_get(pod, "spec"));
}

static void hand_over(const struct mutation *m)
{
    const char *names = m->context->scheduler_names;

    if (job_pod_is_ours(m->object, names, may_take_over(m, m->object)) &&
        !pod_names_scheduler(m->object, names))
        doc_put_string(m->arena, doc_put_object(m->arena, m->object, "spec"), "schedulerName",
                       arena_strndup(m->arena, names, strcspn(names, ",")));
}

/* Under Run:ai's name, if allot answers to it. */
static void impose_scheduler(const struct mutation *m)
{
    const char *names = m->context->scheduler_names;
    AUTO_FREE char *listed = str_printf(",%s,", names);

    if (review_imposes_scheduler(m->context, m->namespace) &&
        !pod_names_scheduler(m->object, names))
        doc_put_string(m->arena, doc_put_object(m->arena, m->object, "spec"), "schedulerName",
                       strstr(listed, ",runai-scheduler,")
                           ? "runai-scheduler"
                           : arena_strndup(m->arena, names, strcspn(names, ",")));
}

static void add_gate(const struct mutation *m)
{
    struct doc *spec = doc_put_object(m->arena, m->object, "spec");
    struct doc *gates = doc_get(spec, "schedulingGates");

    if (!doc_is(gates, DOC_ARRAY))
        gates = doc_put_array(m->arena, spec, "schedulingGates");
    if (!doc_find(gates, "name", KUEUE_GATE))
        doc_put_string(m->arena, doc_put_object(m->arena, gates, NULL), "name", KUEUE_GATE);
}

static void create_pod(const struct mutation *m)
{
    impose_scheduler(m);
    /* The API server refuses a gate on a pod that has its node. */
    if (!str_empty(doc_string(m->object, "spec.nodeName")))
        return;
    if (review_pod_is_admitted(m->object)) {
        if (review_manages_namespace(m->context, m->namespace))
            hand_over(m);
        return;
    }
    default_queue(m);
    if (!is_managed(m, m->object))
        return;
    if (!meta_annotation(m->object, KUEUE_SUSPENDING_PARENT))
        default_priority(m);
    add_gate(m);
    set_meta(m->arena, m->object, "labels", KUEUE_MANAGED, "true");
    hand_over(m);
}

/* None if the object is malformed, which validation then says. */
static struct job_sets sets_of(const struct mutation *m, const struct doc *object)
{
    struct job_sets sets;
    struct error ignored;

    if (!job_read(m->arena, m->kind, object, &sets, &ignored))
        sets.count = 0;
    return sets;
}

/* Tells the pods of a serving kind their queue, or, if it is no longer `managed`, makes them forget
 * it. */
static void mark_templates(const struct mutation *m, bool managed)
{
    struct job_sets sets = sets_of(m, m->object);

    for (size_t i = 0; i < sets.count; i++) {
        struct doc *template = sets.items[i].template;
        const char *priority = meta_label(m->object, KUEUE_PRIORITY_CLASS);

        set_meta(m->arena, template, "labels", KUEUE_QUEUE, job_queue_name(m->object));
        if (priority)
            set_meta(m->arena, template, "labels", KUEUE_PRIORITY_CLASS, managed ? priority : NULL);
        set_meta(m->arena, template, "annotations", KUEUE_SUSPENDING_PARENT,
                 managed ? kind_admission(m->kind)->framework : NULL);
    }
}

static bool is_marked(const struct job_sets *sets)
{
    return sets->count && meta_annotation(sets->items[0].template, KUEUE_SUSPENDING_PARENT);
}

static bool same_templates(const struct job_sets *a, const struct job_sets *b)
{
    for (size_t i = 0; i < LESSER(a->count, b->count); i++) {
        if (doc_hash(a->items[i].template, NULL) != doc_hash(b->items[i].template, NULL))
            return false;
    }
    return a->count == b->count;
}

/* A changed template replaces every pod. So what ran before its namespace was queued is left alone,
 * and so is a template that Kueue marked in its own way, until it changes for another reason. */
static void update_serving(const struct mutation *m, const struct doc *former)
{
    struct job_sets before = sets_of(m, former), after = sets_of(m, m->object);

    if (job_queue_name(former))
        default_queue(m);
    if (!is_marked(&before) && !job_queue_name(m->object))
        return;
    if (is_marked(&before) && same_templates(&before, &after) &&
        str_equal(job_queue_name(former), job_queue_name(m->object)) &&
        str_equal(meta_label(former, KUEUE_PRIORITY_CLASS),
                  meta_label(m->object, KUEUE_PRIORITY_CLASS)))
        return;
    if (is_managed(m, m->object) || is_managed(m, former))
        mark_templates(m, is_managed(m, m->object));
}

static void create_job(const struct mutation *m)
{
    default_queue(m);
    if (!is_managed(m, m->object))
        return;
    default_priority(m);
    if (kind_admission(m->kind)->gates_pods)
        mark_templates(m, true);
    else
        job_set_suspended(m->arena, m->kind, m->object, true);
}

/* A failure policy needs `podReplacementPolicy: Failed`. By the time of the review the API server
 * has filled in the other value, so only kubectl's record tells whether the user chose it. */
static bool can_take_retry_rule(const struct doc *job)
{
    const char *applied = meta_annotation(job, "kubectl.kubernetes.io/last-applied-configuration");

    return !doc_at(job, "spec.podFailurePolicy") &&
           str_equal(doc_string(job, "spec.template.spec.restartPolicy"), "Never") &&
           !strstr(str_or(applied, ""), "\"podReplacementPolicy\":\"TerminatingOrFailed\"");
}

static void add_retry_rule(const struct mutation *m)
{
    struct doc *spec = doc_get(m->object, "spec");
    const struct doc *template = doc_get(spec, "template");
    bool ours = review_imposes_scheduler(m->context, m->namespace) ||
                job_pod_is_ours(template, m->context->scheduler_names,
                                is_managed(m, m->object) && may_take_over(m, template));

    if (!ours || !can_take_retry_rule(m->object))
        return;
    write_retry_rule(m->arena, spec);
}

struct doc *review_mutate(struct arena *arena, const struct review_context *context,
                          const struct kind *kind, const char *namespace, const struct doc *object,
                          const struct doc *former, const char *request_id)
{
    const struct admission_rule *rule = kind_admission(kind);
    bool concerned = former ? rule && rule->gates_pods : rule || kind_id(kind) == KIND_POD;

    if (!concerned || !doc_is(object, DOC_OBJECT) ||
        (former && doc_at(former, "metadata.deletionTimestamp")))
        return NULL;

    struct mutation m = {arena, context, kind, namespace, doc_copy(arena, object)};

    if (former)
        update_serving(&m, former);
    else if (rule)
        create_job(&m);
    else
        create_pod(&m);
    if (kind_id(kind) == KIND_POD)
        review_wire_gpu(arena, context, m.object, request_id);
    if (!former && context->adds_retry_rule && str_equal(kind->name, "Job"))
        add_retry_rule(&m);
    return doc_hash(m.object, NULL) == doc_hash(object, NULL) ? NULL : m.object;
}
