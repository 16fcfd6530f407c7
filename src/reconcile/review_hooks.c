#include "reconcile/review_hooks.h"

#include "base/text.h"
#include "dialect/kueue/names.h"
#include "format/json.h"
#include "reconcile/review_scope.h"
#include "reconcile/review_sharing.h"

enum {
    TIMEOUT_SECONDS = 5
};

/* Conditions, in CEL. */
#define HAS(object, part, key)                                                                     \
    "(has(" object ".metadata." part ") && '" key "' in " object ".metadata." part ")"
#define NAMES_QUEUE(object)                                                                        \
    HAS(object, "labels", KUEUE_QUEUE) " || " HAS(object, "annotations", KUEUE_QUEUE)
#define IS_POD "request.kind.kind == 'Pod'"
#define HAS_POD_SET HAS("object", "labels", KUEUE_POD_SET)
#define HAS_PARENT HAS("object", "annotations", KUEUE_SUSPENDING_PARENT)
#define FINALIZERS(object)                                                                         \
    "(has(" object ".metadata.finalizers) ? size(" object ".metadata.finalizers) : 0)"

static const char is_or_was_queued[] =
    NAMES_QUEUE("object") " || (oldObject != null && (" NAMES_QUEUE("oldObject") "))";
static const char speaks_for_itself[] = "!(" IS_POD " && has(object.metadata.ownerReferences))";
static const char not_admitted_pod[] = "!(" IS_POD " && " HAS_POD_SET " && !" HAS_PARENT ")";
static const char not_own_write[] =
    "!has(request.options) || !has(request.options.fieldManager) || "
    "request.options.fieldManager != '" OWN_FIELD_MANAGER "'";
static const char not_letting_go[] =
    "oldObject == null || (!has(oldObject.metadata.deletionTimestamp) && " FINALIZERS(
        "object") " >= " FINALIZERS("oldObject") ")";
static const char can_take_retry_rule[] =
    "!has(object.spec.podFailurePolicy) && has(object.spec.template.spec.restartPolicy) && "
    "object.spec.template.spec.restartPolicy == 'Never'";

enum operations {
    ON_CREATE = 1,
    ON_UPDATE = 2
};

struct builder {
    struct arena *arena;
    const struct review_context *context;
    enum review_phase phase;
    struct doc *hooks, *hook; /* the latter is the one being filled in */
};

static void put_list_of(struct arena *arena, struct doc *parent, const char *key, const char *only)
{
    doc_put_string(arena, doc_put_array(arena, parent, key), NULL, only);
}

static void begin_hook(struct builder *b, const char *name, const char *failure_policy)
{
    b->hook = doc_put_object(b->arena, b->hooks, NULL);
    doc_put_string(b->arena, b->hook, "name", name);
    doc_put_string(b->arena, b->hook, "failurePolicy", failure_policy);
    doc_put_string(b->arena, b->hook, "matchPolicy", "Exact");
    doc_put_string(b->arena, b->hook, "sideEffects", "None");
    doc_put_int(b->arena, b->hook, "timeoutSeconds", TIMEOUT_SECONDS);
    put_list_of(b->arena, b->hook, "admissionReviewVersions", "v1");
    doc_put_array(b->arena, b->hook, "rules");
    doc_put_array(b->arena, b->hook, "matchConditions");
    if (b->phase == REVIEW_MUTATE)
        doc_put_string(b->arena, b->hook, "reinvocationPolicy", "Never");
}

static void add_rule(struct builder *b, const char *group, const char *plural, unsigned operations)
{
    struct doc *rule = doc_put_object(b->arena, doc_get(b->hook, "rules"), NULL);
    struct doc *verbs = doc_put_array(b->arena, rule, "operations");

    doc_put_string(b->arena, verbs, NULL, operations & ON_CREATE ? "CREATE" : NULL);
    doc_put_string(b->arena, verbs, NULL, operations & ON_UPDATE ? "UPDATE" : NULL);
    put_list_of(b->arena, rule, "apiGroups", group);
    put_list_of(b->arena, rule, "apiVersions", "*");
    put_list_of(b->arena, rule, "resources", plural);
    doc_put_string(b->arena, rule, "scope", "*");
}

static void add_kind(struct builder *b, const struct kind *kind, unsigned operations)
{
    const char *version = kind->api_versions[0], *slash = strchr(version, '/');

    add_rule(b, slash ? arena_strndup(b->arena, version, (size_t)(slash - version)) : "",
             kind->plural, operations);
}

static void add_managed_kinds(struct builder *b, unsigned operations)
{
    for (size_t id = 0; id < kind_count(); id++) {
        if (review_manages_kind(b->context, kind_at(id)))
            add_kind(b, kind_at(id), operations);
    }
}

static void add_condition(struct builder *b, const char *name, const char *expression)
{
    struct doc *condition = doc_put_object(b->arena, doc_get(b->hook, "matchConditions"), NULL);

    doc_put_string(b->arena, condition, "name", name);
    doc_put_string(b->arena, condition, "expression", expression);
}

/* `relation` is "In" or "NotIn". An empty list, which the API server refuses, adds nothing. */
static void select_namespaces(struct builder *b, const char *relation, const char *const *names,
                              size_t count)
{
    if (!count)
        return;

    struct doc *selector = doc_put_object(b->arena, b->hook, "namespaceSelector");

    if (!doc_first(selector))
        doc_put_array(b->arena, selector, "matchExpressions");

    struct doc *term = doc_put_object(b->arena, doc_first(selector), NULL);
    struct doc *values = doc_put_array(b->arena, term, "values");

    doc_put_string(b->arena, term, "key", "kubernetes.io/metadata.name");
    doc_put_string(b->arena, term, "operator", relation);
    for (size_t i = 0; i < count; i++)
        doc_put_string(b->arena, values, NULL, arena_strdup(b->arena, names[i]));
}

static void select_managed_namespaces(struct builder *b)
{
    select_namespaces(b, "NotIn", b->context->unmanaged_namespaces,
                      b->context->unmanaged_namespace_count);
}

static const char *asks_for_queue(const struct builder *b)
{
    return review_manages_kind(b->context, kind_at(KIND_POD))
               ? NAMES_QUEUE("object") " || (" IS_POD " && (" HAS_POD_SET " || " HAS_PARENT "))"
               : IS_POD " ? " HAS_POD_SET " : (" NAMES_QUEUE("object") ")";
}

static const char *own_namespace(const struct builder *b)
{
    return str_or(b->context->system_namespace, "kube-system");
}

/* Nothing that the cluster or allot needs to start may depend on allot. */
static void select_vital_namespaces(struct builder *b, bool vital)
{
    const char *namespaces[] = {"kube-system", own_namespace(b)};

    select_namespaces(b, vital ? "In" : "NotIn", namespaces, ARRAY_LEN(namespaces));
}

/* In vital namespaces the same hook fails open. */
static void add_queued_work(struct builder *b, bool vital)
{
    if (vital && !review_manages_namespace(b->context, "kube-system") &&
        !review_manages_namespace(b->context, own_namespace(b)))
        return;
    begin_hook(b, vital ? "system.allot.scheduler" : "queued.allot.scheduler",
               vital ? "Ignore" : "Fail");
    add_managed_kinds(b, ON_CREATE);
    if (!review_manages_kind(b->context, kind_at(KIND_POD)))
        add_kind(b, kind_at(KIND_POD), ON_CREATE);
    select_managed_namespaces(b);
    select_vital_namespaces(b, vital);
    add_condition(b, "asks-for-a-queue", asks_for_queue(b));
}

static void add_unlabelled_work(struct builder *b)
{
    const struct review_context *context = b->context;

    if (!context->manages_unlabelled && !context->default_queue_namespace_count)
        return;
    begin_hook(b, "unlabelled.allot.scheduler", "Ignore");
    add_managed_kinds(b, ON_CREATE);
    select_managed_namespaces(b);
    if (!context->manages_unlabelled)
        select_namespaces(b, "In", context->default_queue_namespaces,
                          context->default_queue_namespace_count);
    add_condition(b, "asks-for-no-queue", arena_printf(b->arena, "!(%s)", asks_for_queue(b)));
    add_condition(b, "speaks-for-itself", speaks_for_itself);
}

/* A pod that got past it would escape its quota, so it fails closed. */
static void add_imposing(struct builder *b)
{
    if (!b->context->imposing_namespace_count)
        return;
    begin_hook(b, "imposed.allot.scheduler", "Fail");
    add_kind(b, kind_at(KIND_POD), ON_CREATE);
    add_rule(b, "batch", "jobs", ON_CREATE);
    select_namespaces(b, "In", b->context->imposing_namespaces,
                      b->context->imposing_namespace_count);
    select_vital_namespaces(b, false);
}

static void select_own_pods(struct builder *b, const char *spec)
{
    SCOPED(text) struct text ours = {0};

    text_printf(&ours, "has(%s.schedulerName) && %s.schedulerName in ", spec, spec);
    json_write_string(&ours, b->context->scheduler_names);
    text_add(&ours, ".split(',')");
    add_condition(b, "names-allot", arena_strdup(b->arena, ours.bytes));
}

/* A pod that got past it would run without its GPU, so it fails closed, vital namespaces or not:
 * nothing that the cluster needs asks allot for a fraction. */
static void add_gpu_wiring(struct builder *b)
{
    begin_hook(b, "sharing.allot.scheduler", "Fail");
    add_kind(b, kind_at(KIND_POD), ON_CREATE);
    add_condition(b, "asks-for-a-fraction", review_asks_for_fraction());
    select_own_pods(b, "object.spec");
}

static void add_retry_rule(struct builder *b)
{
    if (!b->context->adds_retry_rule)
        return;
    begin_hook(b, "retries.allot.scheduler", "Ignore");
    add_rule(b, "batch", "jobs", ON_CREATE);
    select_own_pods(b, "object.spec.template.spec");
    add_condition(b, "can-take-the-rule", can_take_retry_rule);
}

static void spare_routine_writes(struct builder *b)
{
    add_condition(b, "not-by-allot", not_own_write);
    add_condition(b, "not-letting-go", not_letting_go);
}

static void select_managed_work(struct builder *b)
{
    select_managed_namespaces(b);
    spare_routine_writes(b);
    add_condition(b, "is-or-was-queued",
                  b->context->manages_unlabelled
                      ? arena_printf(b->arena, "%s || %s", speaks_for_itself, is_or_was_queued)
                      : is_or_was_queued);
}

static void add_mutating_hooks(struct builder *b)
{
    add_imposing(b);
    add_queued_work(b, false);
    add_queued_work(b, true);
    add_unlabelled_work(b);
    add_retry_rule(b);
    add_gpu_wiring(b);
    begin_hook(b, "serving.allot.scheduler", "Ignore");
    for (size_t id = KIND_FIRST_OWNER; id < kind_count(); id++) {
        if (review_manages_kind(b->context, kind_at(id)) && kind_admission(kind_at(id))->gates_pods)
            add_kind(b, kind_at(id), ON_UPDATE);
    }
    select_managed_work(b);
}

static void add_validating_hooks(struct builder *b)
{
    begin_hook(b, "work.allot.scheduler", "Ignore");
    add_managed_kinds(b, ON_CREATE | ON_UPDATE);
    select_managed_work(b);
    add_condition(b, "not-admitted-with-its-job", not_admitted_pod);

    begin_hook(b, "fractions.allot.scheduler", "Ignore");
    add_kind(b, kind_at(KIND_POD), ON_CREATE | ON_UPDATE);
    add_condition(b, "sets-a-fraction", review_changes_fraction(b->arena));
    select_own_pods(b, "object.spec");

    begin_hook(b, "objects.allot.scheduler", "Ignore");
    for (size_t id = 0; id < kind_count(); id++) {
        if (kind_is_kueue(kind_at(id)))
            add_kind(b, kind_at(id), ON_CREATE | ON_UPDATE);
    }
    spare_routine_writes(b);
}

struct doc *review_hooks(struct arena *arena, const struct review_context *context,
                         enum review_phase phase, const char *probe)
{
    struct builder b = {arena, context, phase, doc_new(arena, DOC_ARRAY, NULL)};

    if (phase == REVIEW_MUTATE)
        add_mutating_hooks(&b);
    else
        add_validating_hooks(&b);
    begin_hook(&b, PROBE_HOOK, "Ignore");
    add_rule(&b, "events.k8s.io", "events", ON_CREATE);
    doc_put_string(
        arena,
        doc_put_object(arena, doc_put_object(arena, b.hook, "objectSelector"), "matchLabels"),
        PROBE_KEY, arena_strdup(arena, probe));
    return b.hooks;
}
