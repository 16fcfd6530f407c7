/* What a researcher can change: the work itself. Pods cannot be edited, so most of these submit it
 * anew, which is not suggested while a part of it runs. */
#include "dialect/core/meta.h"
#include "dialect/kai/names.h"
#include "dialect/kueue/names.h"
#include "dialect/queue_spaces.h"
#include "dialect/runai/classes.h"
#include "dialect/units.h"
#include "sim/explain/inquiry.h"

#define GANG_ANNOTATION "kai.scheduler/batch-min-member"
#define FRACTION_ANNOTATION "gpu-fraction"
#define CLASS_LABEL "priorityClassName"

/* A pass over the objects of the work. It only measures while `change` is NULL. */
struct pass {
    const struct remedy *remedy;
    struct change *change;
    total bound;    /* to lower things to */
    total greatest; /* that was seen */
    void (*visit)(struct pass *pass, struct doc *holder);
    struct arena *arena; /* set by run_pass */
};

static bool is_template(const struct doc *doc)
{
    return doc_at(doc, "spec.containers") != NULL;
}

/* Visits every object down to the pod templates, wherever the kind keeps them. */
static void walk(struct pass *pass, struct doc *doc)
{
    if (doc->type == DOC_OBJECT)
        pass->visit(pass, doc);
    DOC_EACH(member, is_template(doc) ? NULL : doc) {
        if (!str_equal(member->key, "metadata") && !str_equal(member->key, "status"))
            walk(pass, member);
    }
}

static total run_pass(const struct inquiry *inquiry, struct pass pass)
{
    pass.arena = pass.change ? pass.change->arena : inquiry->scene->arena;
    for (size_t i = 0; i < inquiry->root_count; i++) {
        const struct sim_object *root = inquiry->roots[i];

        walk(&pass, pass.change ? change_edit(pass.change, root, EDIT_RESUBMIT)
                                : doc_copy(pass.arena, given_doc(root)));
    }
    return pass.greatest;
}

/* In billionths; 0 if it is no amount. */
static total nanos_of(const struct doc *value)
{
    const char *text = doc_scalar(value, "");
    struct error unused;
    total nanos;

    return text && quantity_parse(text, &nanos, &unused) ? nanos : 0;
}

static void lower(struct pass *pass, struct doc *value)
{
    total nanos = nanos_of(value);

    pass->greatest = GREATER(pass->greatest, nanos);
    if (!pass->change || nanos <= pass->bound)
        return;
    if (str_equal(value->key, "memory")) {
        value->type = DOC_STRING;
        value->text = unit_quantity(pass->arena, METER_MEMORY, pass->bound / NANO);
    } else {
        value->text = unit_decimal(pass->arena, pass->bound, NANO);
    }
}

static void lower_requests(struct pass *pass, struct doc *template)
{
    const char *ending = pass->remedy->key;

    for (int init = 0; init < 2; init++) {
        DOC_EACH(container, doc_at(template, init ? "spec.initContainers" : "spec.containers")) {
            DOC_EACH(list, doc_get(container, "resources")) {
                DOC_EACH(amount, list) {
                    if (amount->key && str_ends(amount->key, ending))
                        lower(pass, amount);
                }
            }
        }
    }
}

static void lower_fraction(struct pass *pass, struct doc *holder)
{
    lower(pass, doc_get(doc_at(holder, "metadata.annotations"), FRACTION_ANNOTATION));
}

static void lower_counts(struct pass *pass, struct doc *holder)
{
    static const char *const keys[] = {"parallelism", "replicas", "minReplicas",
                                       "size",        "count",    "minAvailable"};

    /* A gang waits for no more pods than it has to complete. */
    if (doc_get(holder, "parallelism") &&
        doc_int(holder, "completions", 0) == doc_int(holder, "parallelism", 0))
        lower(pass, doc_get(holder, "completions"));
    for (size_t i = 0; i < ARRAY_LEN(keys); i++)
        lower(pass, doc_get(holder, keys[i]));
    lower(pass, doc_get(doc_at(holder, "metadata.annotations"), GANG_ANNOTATION));
}

static const struct reduction {
    const char *type, *ending;
    void (*visit)(struct pass *pass, struct doc *holder);
    int64_t step; /* in billionths */
    const char *noun;
} reductions[] = {
    {"fewer-gpus", "/gpu", lower_requests, NANO, "GPU"},
    {"smaller-fraction", NULL, lower_fraction, NANO / 100},
    {"fewer-pods", NULL, lower_counts, NANO, "pod"},
    {"less-cpu", "cpu", lower_requests, NANO, "core"},
    {"less-memory", "memory", lower_requests, (int64_t)GIBIBYTE *NANO},
};

static void ask_for_less(const struct inquiry *inquiry, const struct remedy *remedy, int64_t level,
                         struct change *change)
{
    const struct reduction *reduction = &reductions[remedy->step];
    long long left = remedy->most + 1 - level;

    run_pass(inquiry,
             (struct pass){remedy, change, (total)left * reduction->step, 0, reduction->visit});
    if (reduction->visit == lower_fraction)
        change_say(change, "ask for %s of a GPU", unit_decimal(change->arena, left, 100));
    else if (!reduction->noun)
        change_say(change, "ask for at most %lldGi of memory a container", left);
    else
        change_say(change, "ask for at most %lld %s%s %s, not %lld", left, reduction->noun,
                   plural(left), reduction->ending ? "a container" : "in a role",
                   (long long)remedy->most + 1);
}

static void add_reductions(const struct inquiry *inquiry, struct remedies *remedies)
{
    for (size_t i = 0; i < ARRAY_LEN(reductions); i++) {
        const struct reduction *reduction = &reductions[i];
        struct remedy remedy = {reduction->type,          ask_for_less,
                                .combines = true,         .diminishes = true,
                                .key = reduction->ending, .step = (int64_t)i};
        total greatest = run_pass(inquiry, (struct pass){&remedy, .visit = reduction->visit});

        remedy.most = amount_clamp((greatest - 1) / reduction->step);
        VEC_PUSH(&remedies->list, remedy);
    }
}

static void drop_field(struct pass *pass, struct doc *template)
{
    struct doc *holder = is_template(template) ? doc_at(template, pass->remedy->value) : NULL;

    if (doc_first(doc_get(holder, pass->remedy->key))) {
        pass->greatest = 1;
        doc_remove(holder, pass->remedy->key);
    }
}

static void drop_topology(struct pass *pass, struct doc *holder)
{
    static const char *const keys[] = {KUEUE_REQUIRED_LEVEL, "kai.scheduler/topology",
                                       "kai.scheduler/topology-required-placement",
                                       "kai.scheduler/topology-preferred-placement"};
    struct doc *annotations = doc_at(holder, "metadata.annotations");

    for (size_t i = 0; i < ARRAY_LEN(keys); i++) {
        if (doc_get(annotations, keys[i])) {
            pass->greatest = 1;
            doc_remove(annotations, keys[i]);
        }
    }
}

static void drop_rule(const struct inquiry *inquiry, const struct remedy *remedy, int64_t level,
                      struct change *change)
{
    (void)level;
    run_pass(inquiry,
             (struct pass){remedy, change, .visit = remedy->key ? drop_field : drop_topology});
    change_say(change, "drop its %s", str_or(remedy->key, "topology constraint"));
}

static void add_rule_drops(const struct inquiry *inquiry, struct remedies *remedies)
{
    static const char *const fields[][2] = {{"spec", "nodeSelector"},
                                            {"spec.affinity", "nodeAffinity"},
                                            {"spec.affinity", "podAffinity"},
                                            {"spec.affinity", "podAntiAffinity"},
                                            {"spec", "topologySpreadConstraints"},
                                            {NULL, NULL}};

    for (size_t i = 0; i < ARRAY_LEN(fields); i++) {
        struct remedy remedy = {"drop-constraint", drop_rule, .combines = true, .key = fields[i][1],
                                .value = fields[i][0]};

        remedy.most = (int64_t)run_pass(
            inquiry, (struct pass){&remedy, .visit = remedy.key ? drop_field : drop_topology});
        VEC_PUSH(&remedies->list, remedy);
    }
}

/* Kubernetes' own taints mark a node that is unwell, and are not for work to overrule. */
static bool bars(const struct doc *taint)
{
    const char *key = doc_string(taint, "key");

    return key && !str_starts(key, "node.kubernetes.io/") &&
           !str_equal(doc_string(taint, "effect"), "PreferNoSchedule");
}

static void add_tolerations(struct pass *pass, struct doc *template)
{
    struct arena *arena = pass->arena;

    DOC_EACH(taint, is_template(template) ? pass->remedy->doc : NULL) {
        if (!bars(taint))
            continue;

        struct doc *toleration = doc_put_object(
            arena, doc_ensure_array(arena, doc_get(template, "spec"), "tolerations"), NULL);

        doc_put_string(arena, toleration, "key", doc_string(taint, "key"));
        doc_put_string(arena, toleration, "operator", "Exists");
        doc_put_string(arena, toleration, "effect", doc_string(taint, "effect"));
    }
}

static void tolerate(const struct inquiry *inquiry, const struct remedy *remedy, int64_t level,
                     struct change *change)
{
    (void)level;
    run_pass(inquiry, (struct pass){remedy, change, .visit = add_tolerations});
    DOC_EACH(taint, remedy->doc) {
        if (bars(taint))
            change_say(change, "tolerate the taint '%s'", doc_string(taint, "key"));
    }
}

static void add_taints(const struct inquiry *inquiry, struct remedies *remedies)
{
    uint64_t seen[MOST_VARIANTS];
    size_t count = 0;

    LIST_EACH(object, &inquiry->scene->sim->others, struct sim_object, listed) {
        const struct doc *taints = doc_at(
            object->doc, kind_id(object->kind) == KIND_FLAVOR ? "spec.nodeTaints" : "spec.taints");
        uint64_t hash = 0;
        size_t i = 0;

        DOC_EACH(taint, taints)
            hash += bars(taint) ? hash_string(1, doc_string(taint, "key")) : 0;
        while (i < count && seen[i] != hash)
            i++;
        if (!hash || i < count || count == MOST_VARIANTS)
            continue;
        seen[count++] = hash;
        VEC_PUSH(&remedies->list, {"tolerate", tolerate, 1, .combines = true, .doc = taints});
    }
}

/* A hand-written PodGroup speaks for its pods. */
static const struct sim_object *own_pod_group(const struct inquiry *inquiry)
{
    const struct sim_object *pod = inquiry->tally.first_waiting;
    const char *name = pod ? meta_annotation(pod->doc, POD_GROUP_ANNOTATION) : NULL;
    const struct sim_object *group =
        name ? sim_find(inquiry->scene->sim, kind_at(KIND_POD_GROUP), pod->namespace, name) : NULL;

    return group && !group->owner ? group : NULL;
}

/* `field` says the same in the spec of a hand-written PodGroup or Workload. */
static void mark(const struct inquiry *inquiry, struct change *change, enum edit_action action,
                 const char *section, const char *key, const char *field, const char *value)
{
    struct arena *arena = change->arena;
    const struct sim_object *speaker = kind_id(inquiry->roots[0]->kind) == KIND_WORKLOAD
                                           ? inquiry->roots[0]
                                           : own_pod_group(inquiry);

    if (speaker && field) {
        doc_put_string(arena,
                       doc_put_object(arena, change_edit(change, speaker, EDIT_PATCH), "spec"),
                       field, value);
        return;
    }
    for (size_t i = 0; i < inquiry->root_count; i++) {
        struct doc *doc = change_edit(change, inquiry->roots[i],
                                      inquiry->scene->question->submitted ? EDIT_RESUBMIT : action);

        doc_put_string(arena,
                       doc_put_object(arena, doc_put_object(arena, doc, "metadata"), section), key,
                       value);
    }
}

static bool is_admitted_whole(const struct inquiry *inquiry)
{
    return inquiry->tally.contender.workload && inquiry->tally.contender.workload->ticket;
}

static void make_preemptible(const struct inquiry *inquiry, const struct remedy *remedy,
                             int64_t level, struct change *change)
{
    (void)remedy, (void)level;
    mark(inquiry, change, EDIT_PATCH, "labels", "kai.scheduler/preemptibility", "preemptibility",
         "preemptible");
    change_say(change, "make it preemptible, so that it may borrow");
}

static const char *const time_limits[] = {"168h", "72h", "48h", "24h", "12h", "8h",
                                          "6h",   "4h",  "3h",  "2h",  "1h",  "45m",
                                          "30m",  "15m", "10m", "5m",  "2m",  "1m"};

static void limit_time(const struct inquiry *inquiry, const struct remedy *remedy, int64_t level,
                       struct change *change)
{
    (void)remedy;
    mark(inquiry, change, EDIT_PATCH, "annotations", TIME_LIMIT_ANNOTATION, NULL,
         time_limits[level - 1]);
    change_say(change, "give it a time limit of %s", time_limits[level - 1]);
}

static void raise_priority(const struct inquiry *inquiry, const struct remedy *remedy,
                           int64_t level, struct change *change)
{
    (void)level;
    if (is_admitted_whole(inquiry))
        mark(inquiry, change, EDIT_RESUBMIT, "labels", KUEUE_PRIORITY_CLASS, NULL, remedy->value);
    else
        mark(inquiry, change, EDIT_PATCH, "labels", CLASS_LABEL, CLASS_LABEL, remedy->value);
    change_say(change, "raise its priority to the class '%s' (%lld)", remedy->value,
               (long long)remedy->amount);
}

static int by_amount(const void *left, const void *right)
{
    const struct remedy *a = left, *b = right;

    if (a->amount != b->amount)
        return COMPARE(a->amount, b->amount);
    return a->step != b->step ? COMPARE(a->step, b->step) : strcmp(a->value, b->value);
}

/* Takes the variants with the least amounts, and if there are too many, also the last. */
static void add_best(struct remedies *remedies, struct remedies *variants, bool distinct)
{
    size_t taken = 0;

    VEC_SORT(&variants->list, by_amount);
    VEC_EACH(variant, &variants->list) {
        if (distinct && taken && VEC_LAST(&remedies->list).amount == variant->amount)
            continue;
        if (taken++ < MOST_VARIANTS || (distinct && variant == &VEC_LAST(&variants->list)))
            VEC_PUSH(&remedies->list, *variant);
    }
    VEC_RELEASE(&variants->list);
}

/* Each class is tried by itself, since a higher one may forbid borrowing. */
static void add_priorities(const struct inquiry *inquiry, struct remedies *remedies)
{
    struct sim *sim = inquiry->scene->sim;
    bool whole = is_admitted_whole(inquiry);
    const struct kind *kind = kind_at(whole ? KIND_WORKLOAD_CLASS : KIND_PRIORITY_CLASS);
    int64_t present = inquiry->tally.contender.workload->priority;
    struct remedy remedy = {"raise-priority", raise_priority, 1};
    struct remedies variants = {0};

    for (size_t i = 0; !whole && (remedy.value = class_builtin_name(i)); i++) {
        class_builtin_priority(remedy.value, &remedy.amount);
        remedy.step = (int64_t)i;
        if (remedy.amount > present && !sim_find(sim, kind, NULL, remedy.value))
            VEC_PUSH(&variants.list, remedy);
    }
    LIST_EACH(class, &sim->others, struct sim_object, listed) {
        remedy.value = class->name;
        remedy.amount = doc_int(class->doc, "value", 0);
        remedy.step = -1;
        if (class->kind == kind && remedy.amount > present && !str_starts(class->name, "system-"))
            VEC_PUSH(&variants.list, remedy);
    }
    add_best(remedies, &variants, true);
}

static void move(const struct inquiry *inquiry, const struct remedy *remedy, int64_t level,
                 struct change *change)
{
    (void)level;
    if (is_admitted_whole(inquiry))
        mark(inquiry, change, EDIT_RESUBMIT, "labels", KUEUE_QUEUE, "queueName", remedy->value);
    else
        mark(inquiry, change, EDIT_RESUBMIT, "labels", QUEUE_LABEL, "queue", remedy->value);
    change_say(change, "submit it to %s '%s'", remedy->key, remedy->value);
}

/* A name that was mistyped goes first, and then the most quota that is unused. Another team's
 * Project is offered only in the first case. */
static void add_queues(const struct inquiry *inquiry, struct remedies *remedies)
{
    const struct contender *own = &inquiry->tally.contender;
    const struct queue *present = own->workload->queue;
    struct sim *sim = inquiry->scene->sim;
    struct remedies variants = {0};
    size_t count = 0;
    const struct queue_view *views =
        is_admitted_whole(inquiry) ? NULL
                                   : shards_view_queues(sim->shards, inquiry->scene->arena, &count);

    for (size_t i = 0; present && i < count; i++) {
        const struct queue *queue = views[i].queue;
        bool meant = !present->present && str_resembles(queue->name, present->name);
        total unused = views[i].gpus.quota - queue->usage.meters[METER_GPU].allocated;

        if (queue != present && queue->kind == QUEUE_DIVIDED && queue->children.count <= 1 &&
            (meant || queue->space == SPACE_QUEUE))
            VEC_PUSH(&variants.list,
                     {"other-queue", move, 1, .key = views[i].kind, .value = queue->name,
                      .amount = meant ? INT64_MIN : -amount_clamp(unused)});
    }
    LIST_EACH(queue, &sim->others, struct sim_object, listed) {
        if (own->local_queue && kind_id(queue->kind) == KIND_LOCAL_QUEUE &&
            str_equal(queue->namespace, own->namespace) &&
            !str_equal(queue->name, own->local_queue))
            VEC_PUSH(&variants.list,
                     {"other-queue", move, 1, .key = queue->kind->name, .value = queue->name,
                      .amount = !str_resembles(queue->name, own->local_queue)});
    }
    add_best(remedies, &variants, false);
}

static void hand_to_allot(struct pass *pass, struct doc *template)
{
    const char *names = pass->remedy->value;

    if (is_template(template))
        doc_put_string(pass->arena, doc_get(template, "spec"), "schedulerName",
                       arena_strndup(pass->arena, names, strcspn(names, ",")));
}

static void name_scheduler(const struct inquiry *inquiry, const struct remedy *remedy,
                           int64_t level, struct change *change)
{
    (void)level;
    run_pass(inquiry, (struct pass){remedy, change, .visit = hand_to_allot});
    change_say(change, "set its schedulerName to '%.*s'", (int)strcspn(remedy->value, ","),
               remedy->value);
}

static void resume(const struct inquiry *inquiry, const struct remedy *remedy, int64_t level,
                   struct change *change)
{
    (void)inquiry, (void)level;
    doc_at(change_edit(change, remedy->object, EDIT_PATCH), remedy->key)->text = remedy->value;
    change_say(change, "resume it");
}

static void add_resumption(const struct inquiry *inquiry, struct remedies *remedies)
{
    const struct sim_object *root = inquiry->roots[0];
    const char *path = root->kind->workload ? root->kind->workload->suspend_path : NULL;

    if (path && !is_admitted_whole(inquiry) && doc_bool(given_doc(root), path, false))
        VEC_PUSH(&remedies->list,
                 {"resume", resume, 1, true, .object = root, .key = path, .value = "false"});
    LIST_EACH(part, &inquiry->scene->sim->others, struct sim_object, listed) {
        if (kind_id(part->kind) == KIND_WORKLOAD && inquiry_covers(inquiry, part) &&
            !doc_bool(given_doc(part), "spec.active", true))
            VEC_PUSH(&remedies->list, {"resume", resume, 1, true, .object = part,
                                       .key = "spec.active", .value = "true"});
    }
}

static void shrink_gang(const struct inquiry *inquiry, const struct remedy *remedy, int64_t level,
                        struct change *change)
{
    long long left = remedy->most + 1 - level;

    (void)inquiry;
    doc_put_int(change->arena, doc_get(change_edit(change, remedy->object, EDIT_PATCH), "spec"),
                "minMember", left);
    change_say(change, "lower the minMember of its PodGroup to %lld", left);
}

void remedies_of_work(const struct inquiry *inquiry, struct remedies *remedies)
{
    const struct workload *workload = inquiry->tally.contender.workload;
    const struct sim_object *group = own_pod_group(inquiry);
    bool idle = !inquiry->tally.pods[SIM_RUNNING] && !inquiry->tally.pods[SIM_SUCCEEDED];

    add_resumption(inquiry, remedies);
    if (idle && !workload && inquiry->tally.first_waiting)
        VEC_PUSH(&remedies->list, {"name-scheduler", name_scheduler, 1,
                                   .value = inquiry->scene->question->scheduler_names});
    if (!workload)
        return;
    if (!workload->ticket && !workload->preemptible)
        VEC_PUSH(&remedies->list, {"preemptible", make_preemptible, 1, true});
    if (str_equal(inquiry->obstacle.reason, "Reserved"))
        VEC_PUSH(&remedies->list, {"time-limit", limit_time, ARRAY_LEN(time_limits)});
    if (group)
        VEC_PUSH(&remedies->list,
                 {"fewer-pods", shrink_gang, doc_int(given_doc(group), "spec.minMember", 1) - 1,
                  true, .diminishes = true, .object = group});
    if (idle) {
        add_taints(inquiry, remedies);
        add_rule_drops(inquiry, remedies);
        add_reductions(inquiry, remedies);
        add_queues(inquiry, remedies);
    }
    if (idle || !workload->ticket)
        add_priorities(inquiry, remedies);
}
