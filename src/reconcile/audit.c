#include "dialect/kai/names.h"
#include "dialect/units.h"
#include "reconcile/state.h"
#include "reconcile/view.h"

void findings_add(struct findings *findings, struct finding finding)
{
    struct arena *arena = &findings->arena;
    AUTO_FREE char *key = str_printf("%s/%s/%s/%s", finding.kind, str_or(finding.namespace, ""),
                                     finding.name, finding.message);

    if (map_get(&findings->seen, key))
        return;
    map_put(&findings->seen, arena_strdup(arena, key), findings);
    VEC_PUSH(&findings->list,
             {finding.severity, arena_strdup(arena, finding.kind),
              arena_strdup(arena, finding.namespace), arena_strdup(arena, finding.name),
              arena_strdup(arena, finding.message), finding.origin, finding.of_size});
}

static int by_gravity(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;
    int order = COMPARE(b->severity, a->severity);

    order = order ? order : strcmp(a->kind, b->kind);
    order = order ? order : strcmp(a->message, b->message);
    order = order ? order : strcmp(str_or(a->namespace, ""), str_or(b->namespace, ""));
    return order ? order : strverscmp(a->name, b->name);
}

void findings_sort(struct findings *findings)
{
    VEC_SORT(&findings->list, by_gravity);
}

void findings_release(struct findings *findings)
{
    VEC_RELEASE(&findings->list);
    map_release(&findings->seen);
    arena_release(&findings->arena);
}

PRINTF_LIKE(4, 5)
static void find(struct findings *findings, enum severity severity, struct reference subject,
                 const char *format, ...)
{
    SCOPED(text) struct text message = {0};
    va_list arguments;

    va_start(arguments, format);
    text_vprintf(&message, format, arguments);
    va_end(arguments);
    findings_add(findings, (struct finding){severity, subject.kind, subject.namespace, subject.name,
                                            message.bytes});
}

static void add_remarks(struct findings *findings, const struct object *object,
                        const struct remarks *remarks)
{
    if (object->elsewhere)
        return;
    VEC_EACH(item, &remarks->list)
        find(findings, item->severity, object_reference(object), "%s", item->message);
}

/* What the sound children of a queue are promised between them. */
static total promised_below(const struct queue *queue, enum meter meter)
{
    total sum = 0;

    VEC_EACH(child, &queue->children) {
        int64_t quota = (*child)->spec.allowances[meter].quota;

        if (*child != queue->lane && !(*child)->fault && quota != AMOUNT_UNLIMITED)
            sum += quota;
    }
    return sum;
}

static void audit_allowance(struct findings *findings, const struct queue_entry *entry,
                            enum meter meter)
{
    struct reference self = object_reference(&entry->object);
    const struct allowance *allowance = &entry->queue->spec.allowances[meter];
    total promised = promised_below(entry->queue, meter);
    SCOPED(arena) struct arena arena = {0};
    const char *key = unit_of(meter)->key;
    const char *quota = queue_quota_words(&arena, entry->queue, meter);

    if (allowance->quota != AMOUNT_UNLIMITED && allowance->limit < allowance->quota) {
        find(findings, SEVERITY_WARNING, self, "its %s limit, %s, is below its quota, %s", key,
             queue_limit_words(&arena, entry->queue, meter), quota);
    }
    if (!allowance->quota_waived && allowance->quota != AMOUNT_UNLIMITED &&
        promised > allowance->quota) {
        find(findings, SEVERITY_WARNING, self,
             "its children's %s quotas add up to %s, more than its own, %s", key,
             unit_words(&arena, meter, promised), quota);
    }
    if (meter == METER_CPU && allowance->quota > 0 && allowance->quota < CPU_UNIT &&
        doc_is(doc_at(entry->doc, "spec.resources.cpu.quota"), DOC_NUMBER)) {
        find(findings, SEVERITY_WARNING, self,
             "its cpu quota is read as %s: a bare number counts millicores here; for cores, quote "
             "it",
             quota);
    }
}

static void audit_queue(struct reconciler *reconciler, struct findings *findings,
                        const struct queue_entry *entry)
{
    const struct queue *queue = entry->queue;
    struct reference self = object_reference(&entry->object);

    add_remarks(findings, &entry->object, &entry->reading.remarks);
    if (entry->foreign_history)
        find(findings, SEVERITY_WARNING, self, "%s", entry->foreign_history);
    if (queue->space == SPACE_PROJECT && home_trouble(reconciler, entry))
        find(findings, SEVERITY_WARNING, self, "%s", home_trouble(reconciler, entry));
    if (queue->spec.unusable)
        return;
    if (queue->fault) {
        find(findings, SEVERITY_ERROR, self, "%s",
             queues_trouble(reconciler, &reconciler->scratch, queue).message);
    }
    METER_EACH(meter)
        audit_allowance(findings, entry, meter);
    if (entry->reading.has_omissions) {
        find(
            findings, SEVERITY_NOTE, self, "%s",
            reconciler->policy.strict_kai
                ? "strictKai changes it: the limits and weights that it omits are 0"
                : "strictKai would change it: KAI reads the limits and weights that it omits as 0");
    }
}

static void audit_capacity(const struct engine *engine, struct findings *findings,
                           const struct queue *queue)
{
    total promised = promised_below(queue, METER_GPU);
    SCOPED(arena) struct arena arena = {0};

    if (engine->present_nodes.count && promised > engine->pool[METER_GPU]) {
        find(findings, SEVERITY_WARNING,
             (struct reference){.kind = queue->name ? space_kind(queue->space)->name : "Cluster",
                                .name = str_or(queue->name, "")},
             "the gpu quotas below it add up to %s, but the usable nodes have %s",
             unit_words(&arena, METER_GPU, promised),
             unit_words(&arena, METER_GPU, engine->pool[METER_GPU]));
    }
}

void audit_configuration(struct reconciler *reconciler, struct findings *findings)
{
    for (size_t id = KIND_SETTINGS; id <= KIND_SHARD; id++) {
        MAP_EACH(entry, &reconciler->shelves[id].objects, struct settings_entry)
            add_remarks(findings, &entry->object, &entry->remarks);
    }
    MAP_EACH(entry, &reconciler->shelves[KIND_NODE].objects, struct node_entry)
        add_remarks(findings, &entry->object, &entry->remarks);
    audit_capacity(reconciler->engine, findings, &reconciler->engine->top);
    kueue_audit_configuration(reconciler, findings);
    QUEUE_ENTRY_EACH(entry, reconciler) {
        if (entry->object.elsewhere)
            continue;
        audit_queue(reconciler, findings, entry);
        if (entry->queue->spec.allowances[METER_GPU].quota == AMOUNT_UNLIMITED)
            audit_capacity(reconciler->engine, findings, entry->queue);
        arena_release(&reconciler->scratch);
    }
}

/* Whether no amount of other work ending would help. */
static bool is_lasting(const struct explanation *why)
{
    const struct reason *numbers = &why->numbers;
    int64_t hopeless = numbers->refusals[REFUSAL_SELECTOR] + numbers->refusals[REFUSAL_TAINT] +
                       numbers->refusals[REFUSAL_NODE_TYPE];

    if (numbers->kind == REASON_LIMIT || numbers->kind == REASON_QUOTA)
        return numbers->asked > numbers->bound;
    if (numbers->kind >= REASON_PROMISED && numbers->kind <= REASON_STOPPED)
        return false;
    if (numbers->misfit >= MISFIT_NO_DOMAIN)
        return !numbers->domains && !numbers->anchored;
    if (numbers->kind != REASON_NO_ROOM)
        return !str_equal(why->reason, "SchedulingGated");
    for (int i = 0; i <= DIMENSION_COUNT; i++) {
        if (numbers->supplies[i].asked > numbers->supplies[i].largest)
            hopeless += numbers->refusals[REFUSAL_LACKS + i];
    }
    return numbers->node_count && hopeless == numbers->node_count;
}

static void audit_waiting(struct reconciler *reconciler, struct findings *findings,
                          const struct managed_pod *pod, struct reference subject)
{
    struct explanation why;

    pod_explain(reconciler, pod, &why);
    /* Files of work alone are meant for a cluster that has the queues. */
    if (!reconciler->shelves[KIND_QUEUE].objects.count &&
        !reconciler->shelves[KIND_PROJECT].objects.count &&
        str_equal(why.reason, "QueueDoesNotExist"))
        find(findings, SEVERITY_NOTE, subject, "%s", why.message);
    else if (str_starts(why.reason, "Invalid") && why.numbers.kind != REASON_QUEUE_FAULT &&
             why.numbers.misfit != MISFIT_UNKNOWN_TOPOLOGY)
        find(findings, SEVERITY_ERROR, subject, "%s", why.message);
    else if (is_lasting(&why))
        findings_add(findings,
                     (struct finding){SEVERITY_WARNING, subject.kind, subject.namespace,
                                      subject.name, why.message,
                                      .of_size = why.numbers.kind >= REASON_TOO_FEW_PODS});
}

static void audit_durations(struct findings *findings, struct reference subject,
                            const struct ancestor *holder)
{
    static const char *const keys[] = {PREEMPTION_DELAY_ANNOTATION, GANG_GRACE_ANNOTATION};

    for (size_t i = 0; holder->kind && i < ARRAY_LEN(keys); i++) {
        const char *text = pairs_get(holder->meta->annotations, keys[i]);

        if (text && text_duration(text, -1) < 0)
            find(findings, SEVERITY_WARNING, subject,
                 "%s is ignored: expected a duration such as 90s or 1h30m, got '%.64s'", keys[i],
                 text);
    }
}

static void audit_group(struct reconciler *reconciler, struct findings *findings,
                        const struct group *group)
{
    const struct managed_pod *waiting = group_first_waiting(group);
    struct group_facts facts;

    if (group->entry)
        add_remarks(findings, &group->entry->object, &group->entry->reading.remarks);
    if (!group->members.slots.count || group->elsewhere)
        return;
    group_derive(reconciler, group, &facts);

    struct reference subject = !facts.generated.source && group->entry
                                   ? object_reference(&group->entry->object)
                                   : facts.source.top->self;
    const char *named = pairs_get(facts.lineage.chain[0].meta->annotations, POD_GROUP_ANNOTATION);

    if (facts.source.top->kind && facts.source.top->kind->workload && !facts.time_limit &&
        pairs_get(facts.source.top->meta->annotations, TIME_LIMIT_ANNOTATION))
        find(findings, SEVERITY_WARNING, subject, "%s is ignored: this kind has no run that ends",
             TIME_LIMIT_ANNOTATION);
    audit_durations(findings, subject, facts.source.top);
    if (facts.source.top != facts.lineage.chain)
        audit_durations(findings, subject, facts.lineage.chain);
    if (facts.unknown_class) {
        find(findings, SEVERITY_WARNING, subject,
             "its priority class '%s' was not found, so its priority is %lld", facts.unknown_class,
             (long long)facts.spec.priority);
    }
    if (facts.idle_level) {
        find(findings, SEVERITY_WARNING, subject,
             "the topology level '%.64s' is ignored, since no Topology is named for it",
             facts.idle_level);
    }
    if (named && !str_equal(named, group_name(group))) {
        find(findings, SEVERITY_WARNING, subject,
             "its pods name PodGroup '%s', but do not join it without the annotation %s: \"true\"",
             named, SKIP_GROUPER_ANNOTATION);
    }
    if (waiting && !str_equal(group->hold.reason, "InvalidPodGroup"))
        audit_waiting(reconciler, findings, waiting, subject);
}

static void audit_pod(struct reconciler *reconciler, struct findings *findings,
                      const struct pod_entry *entry)
{
    struct reference self = object_reference(&entry->object);

    if (entry->misdirected) {
        self.kind = pairs_get(entry->misdirected, "kind");
        self.name = pairs_get(entry->misdirected, "name");
        find(findings, SEVERITY_WARNING, self,
             "it names a queue, but its schedulerName is none of %s, so no quota applies to it",
             reconciler->scheduler_names);
    }
    if (entry->managed && !entry->managed->group && !entry->managed->admission &&
        pod_waits(entry->managed) && !pod_is_elsewhere(reconciler, entry->managed))
        audit_waiting(reconciler, findings, entry->managed, self);
}

void audit_work(struct reconciler *reconciler, struct findings *findings)
{
    kueue_audit_work(reconciler, findings);
    outsiders_audit(reconciler, findings);
    MAP_EACH(group, &reconciler->groups, struct group) {
        audit_group(reconciler, findings, group);
        arena_release(&reconciler->scratch);
    }
    MAP_EACH(entry, &reconciler->shelves[KIND_POD].objects, struct pod_entry) {
        audit_pod(reconciler, findings, entry);
        arena_release(&reconciler->scratch);
    }
}
