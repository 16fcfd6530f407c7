/* The answer for a pod or a job. */
#include "dialect/core/writes.h"
#include "sim/explain/inquiry.h"

/* How far ahead a start is looked for. */
#define OUTLOOK_MS (30 * DAY_MS)

struct doc *answer_list(struct arena *arena, struct doc *list, const struct contender *contender)
{
    struct doc *entry = doc_put_object(arena, list, NULL);

    doc_put_string(arena, entry, "namespace", arena_strdup(arena, contender->namespace));
    doc_put_string(arena, entry, "name", arena_strdup(arena, contender->title));
    doc_put_string(arena, entry, "queue", arena_strdup(arena, contender->workload->queue->name));
    doc_put_int(arena, entry, "priority", contender->workload->priority);
    put_gpus(arena, entry, "gpus", contender->asked[METER_GPU]);
    return entry;
}

/* Why other waiting work goes before it, or NULL. */
static const char *precedence(const struct inquiry *inquiry, const struct contender *other,
                              bool listed_before, const struct map *starts_first)
{
    const struct workload *own = inquiry->tally.contender.workload;
    const struct reason *reason = &inquiry->obstacle.engine;

    if (reason->kind == REASON_RESERVED && str_equal(other->workload->name, reason->resource))
        return "the room is reserved for it";
    if (other->workload->queue == own->queue && listed_before)
        return other->workload->priority > own->priority ? "higher priority"
                                                         : "earlier in the queue";

    AUTO_FREE char *key = str_printf("%s/%s", other->namespace, other->title);

    return map_get(starts_first, key) ? "it is expected to start first" : NULL;
}

static void put_ahead(const struct inquiry *inquiry, const struct doc *outlook, struct doc *answer)
{
    const struct scene *scene = inquiry->scene;
    const struct workload *own = inquiry->tally.contender.workload;
    struct doc *list = doc_put_array(scene->arena, answer, "ahead");
    bool before = true;
    int64_t count = 0;
    SCOPED(map) struct map starts_first = {0};

    DOC_EACH(entry, doc_get(outlook, "startsFirst"))
        map_put(&starts_first,
                arena_printf(scene->arena, "%s/%s", doc_string(entry, "namespace"),
                             doc_string(entry, "name")),
                entry);
    for (size_t i = 0; own && i < scene->contender_count; i++) {
        const struct contender *other = &scene->contenders[i];
        const char *why = other->waits && other->workload != own
                              ? precedence(inquiry, other, before, &starts_first)
                              : NULL;

        before &= other->workload != own;
        if (why && count++ < MOST_LISTED)
            doc_put_string(scene->arena, answer_list(scene->arena, list, other), "why", why);
    }
    doc_put_int(scene->arena, answer, "aheadCount", count);
}

static int by_gpus_held(const void *left, const void *right)
{
    const struct contender *a = left, *b = right;

    return a->held[METER_GPU] != b->held[METER_GPU]
               ? COMPARE(b->held[METER_GPU], a->held[METER_GPU])
               : strcmp(a->workload->name, b->workload->name);
}

/* The queue under which the room that it lacks is held, or NULL for anywhere. */
static const struct queue *contested_queue(const struct inquiry *inquiry)
{
    const struct queue *queue = inquiry->obstacle.engine.queue;

    if (str_equal(inquiry->obstacle.reason, "WaitingForQuota"))
        return inquiry->tally.contender.workload->queue->quota->root;
    return queue && queue_is_lane(queue) ? queue->parent : queue;
}

static void put_holders(const struct inquiry *inquiry, struct doc *answer)
{
    const struct scene *scene = inquiry->scene;
    struct arena *arena = scene->arena;
    const struct queue *queue = contested_queue(inquiry);
    struct contender *holders = ARENA_NEW(arena, struct contender, scene->contender_count);
    struct doc *list = doc_put_array(arena, answer, "heldBy");
    size_t count = 0;

    if (!inquiry->tally.contender.asked[METER_GPU] ||
        (!queue && !doc_first(inquiry->obstacle.numbers)))
        return;
    for (size_t i = 0; i < scene->contender_count; i++) {
        const struct contender *other = &scene->contenders[i];

        if (other->held[METER_GPU] && (!queue || queue_lies_under(other->workload->queue, queue)))
            holders[count++] = *other;
    }
    qsort(holders, count, sizeof(*holders), by_gpus_held);
    for (size_t i = 0; i < LESSER(count, (size_t)MOST_LISTED); i++)
        put_gpus(arena, answer_list(arena, list, &holders[i]), "gpus", holders[i].held[METER_GPU]);
}

static bool is_suspended(const struct sim_object *root)
{
    const char *path = root->kind->workload ? root->kind->workload->suspend_path : NULL;

    return path && doc_bool(root->doc, path, false);
}

static const char *status_of(const struct inquiry *inquiry)
{
    static const char *const by_phase[] = {"Waiting", "Running", "Terminating", "Succeeded",
                                           "Failed"};
    const struct tally *tally = &inquiry->tally;
    const struct admission_rule *rule = kind_admission(inquiry->roots[0]->kind);
    bool reports = rule && rule->read_progress;
    struct job_progress progress =
        reports ? rule->read_progress(inquiry->roots[0]->doc) : (struct job_progress){0};

    if (inquiry->pod)
        return by_phase[tally->any_pod->phase];
    if (tally->first_waiting || tally->contender.waits)
        return tally->pods[SIM_RUNNING] && tally->first_waiting ? "PartlyRunning" : "Waiting";
    if (progress.finished)
        return progress.succeeded ? "Succeeded" : "Failed";
    if (is_suspended(inquiry->roots[0]))
        return "Suspended";
    /* A job that has not finished will replace the pods that ended. */
    for (size_t phase = SIM_RUNNING; phase <= (reports ? SIM_TERMINATING : SIM_FAILED); phase++) {
        if (tally->pods[phase])
            return by_phase[phase];
    }
    return tally->contender.admitted ? "Admitted" : "NoPods";
}

static void put_cause(const struct inquiry *inquiry, struct doc *answer)
{
    struct arena *arena = inquiry->scene->arena;
    const struct sim_object *pod = inquiry->tally.first_waiting;
    struct obstacle obstacle = inquiry->obstacle;
    struct doc *cause = doc_put_object(arena, answer, "cause");

    if (!obstacle.reason && pod) {
        obstacle.reason = "OtherScheduler";
        obstacle.message =
            arena_printf(arena, "its schedulerName is '%s', so allot does not place it",
                         str_or(doc_string(pod->doc, "spec.schedulerName"), "default-scheduler"));
    } else if (!obstacle.reason) {
        obstacle.reason = "Suspended";
        obstacle.message = "it is suspended, and has no pods until it is resumed";
    }
    doc_put_string(arena, cause, "reason", obstacle.reason);
    doc_put_string(arena, cause, "message", obstacle.message);
    if (doc_first(obstacle.numbers))
        doc_set(cause, "numbers", obstacle.numbers);
}

static void put_expected_start(const struct inquiry *inquiry, const struct doc *outlook,
                               struct doc *answer)
{
    const struct sim *sim = inquiry->scene->sim;
    struct arena *arena = inquiry->scene->arena;
    int64_t seconds = doc_int(outlook, "startsInSeconds", 0);
    struct doc *start = doc_put_object(arena, answer, "expectedStart");

    doc_put_int(arena, start, "inSeconds", seconds);
    if (sim->manifests->taken_ms)
        doc_put_string(arena, start, "time",
                       write_time(arena, sim->epoch_ms + sim->now_ms + seconds * SECOND_MS, 0));
    doc_set(answer, "placement", doc_copy(arena, doc_get(outlook, "placement")));
    doc_set(answer, "evicts", doc_copy(arena, doc_get(outlook, "evicts")));
}

static bool put_wait(const struct inquiry *inquiry, struct doc *answer, struct error *err)
{
    const struct doc *outlook = trial_run(inquiry, &(struct change){0}, OUTLOOK_MS, err);
    int64_t seconds = doc_int(outlook, "startsInSeconds", -1);

    if (!outlook)
        return false;
    put_cause(inquiry, answer);
    put_ahead(inquiry, outlook, answer);
    put_holders(inquiry, answer);
    if (seconds >= 0)
        put_expected_start(inquiry, outlook, answer);
    /* It starts as soon as any change could start it. */
    if (seconds >= 0 && seconds * SECOND_MS <= inquiry->scene->patience_ms &&
        (doc_first(doc_get(outlook, "evicts")) || inquiry->obstacle.engine.kind == REASON_PROMISED))
        return true;
    return suggest(inquiry, outlook, answer, err);
}

static void put_identity(const struct inquiry *inquiry, struct doc *answer)
{
    struct arena *arena = inquiry->scene->arena;
    const struct sim_object *root = inquiry->roots[0];
    const struct contender *own = &inquiry->tally.contender;
    const struct queue *queue = own->workload ? own->workload->queue : NULL;
    bool group = !inquiry->pod && inquiry->root_count > 1;

    doc_put_string(arena, answer, "kind",
                   inquiry->pod ? "Pod"
                   : group      ? "PodGroup"
                                : root->kind->name);
    doc_put_string(arena, answer, "namespace", root->namespace);
    doc_put_string(arena, answer, "name",
                   str_or(inquiry->pod, group ? str_or(own->title, root->name) : root->name));
    doc_put_string(arena, answer, "status", status_of(inquiry));
    if (queue && *queue->name) {
        doc_put_string(arena, answer, "queue", queue->name);
        doc_put_string(arena, answer, "queueKind", contender_queue_kind(queue)->name);
    }
    doc_put_string(arena, answer, "localQueue", own->local_queue);
    doc_put_int(arena, answer, "podsRunning", inquiry->tally.pods[SIM_RUNNING]);
    doc_put_int(arena, answer, "podsWaiting",
                GREATER(inquiry->tally.pods[SIM_PENDING], own->waiting_pods));
}

struct doc *answer_work(const struct inquiry *inquiry, struct error *err)
{
    const struct scene *scene = inquiry->scene;
    struct arena *arena = scene->arena;
    struct doc *answer = doc_new(arena, DOC_OBJECT, NULL);
    const char *status = status_of(inquiry);
    bool submitted = scene->question->submitted;

    put_identity(inquiry, answer);
    if (submitted)
        doc_put_bool(arena, answer, "submitted", false);
    else
        evictions_recall(scene, inquiry, inquiry->roots[0]->namespace, doc_string(answer, "name"),
                         answer);
    if (inquiry->tally.pods[SIM_RUNNING] && (submitted || scene->question->live)) {
        trial_put_effects(inquiry, submitted ? scene->first_event : 0, answer);
        /* The rehearsal has placed what the cluster has not. */
        if (str_equal(status, "Running") && doc_first(doc_get(answer, "placement")))
            doc_put_string(arena, answer, "status", "WouldStart");
    }
    if (!str_equal(status, "Waiting") && !str_equal(status, "PartlyRunning") &&
        !str_equal(status, "Suspended"))
        return answer;
    return put_wait(inquiry, answer, err) ? answer : NULL;
}
