/* Follows the runs, and yields a record of each whenever what it would say has changed. */
#include "base/timestamp.h"
#include "dialect/queue_spaces.h"
#include "dialect/runai/submission.h"
#include "reconcile/kueue/admission.h"
#include "reconcile/runs/run.h"

enum {
    MOST_TEXT_BYTES = 512,
    /* The cluster's times are whole seconds. Ours is the better one if we heard that soon. */
    FRESH_NEWS_MS = 2000
};

_Static_assert(RUN_GPU_UNIT == GPU_UNIT, "records count GPUs as the engine does");

static int64_t best_time_ms(const struct reconciler *reconciler, int64_t stated_ms)
{
    return stated_ms + FRESH_NEWS_MS > reconciler->now_ms ? reconciler->now_ms : stated_ms;
}

void runs_observe(struct reconciler *reconciler, struct managed_pod *pod, const struct doc *doc)
{
    const char *node = reconciler->runs.enabled ? doc_string(doc, "spec.nodeName") : NULL;

    if (str_empty(node) || (pod->run && pod->run->ended))
        return;

    const struct doc *status = doc_get(doc, "status");
    bool seen_running = pod->run && pod->run->told_hash;

    if (!pod->run) {
        pod->run = NEW(struct pod_run);
        *pod->run = (struct pod_run){pod, xstrdup(node),
                                     .start_ms = best_time_ms(reconciler, pod->times.started_ms)};
    }

    struct pod_run *run = pod->run;

    xstrset(&run->disruption, condition_holds(status, "DisruptionTarget")
                                  ? str_or(condition_reason(status, "DisruptionTarget"), "Evicted")
                                  : NULL);
    run->overran = str_equal(doc_string(status, "reason"), "DeadlineExceeded");
    run->ended = pod->phase != PHASE_LIVE;
    if (run->ended && pod->times.finished_ms)
        run->end_ms = seen_running ? best_time_ms(reconciler, pod->times.finished_ms)
                                   : LESSER(pod->times.finished_ms, reconciler->now_ms);
    else if (run->ended && seen_running)
        run->end_ms = reconciler->now_ms;
    runs_touch(reconciler, pod);
}

void runs_touch(struct reconciler *reconciler, const struct managed_pod *pod)
{
    if (pod->run)
        list_add(&reconciler->runs.stale, &pod->run->stale);
}

static const struct node *node_of(const struct reconciler *reconciler, const struct pod_run *run)
{
    const struct node_entry *entry = store_find(reconciler, kind_at(KIND_NODE), NULL, run->node);

    return entry ? entry->node : NULL;
}

static int64_t gpus_of(const struct reconciler *reconciler, const struct pod_run *run)
{
    const struct shape *shape = run->pod->entry->shape;
    struct resources request = shape->request;

    if (shape->fraction.count) {
        const struct node *node = node_of(reconciler, run);

        fraction_charge(&shape->fraction, node ? node->device_spec.memory_mib : 0, &request);
    }
    return request.basic[METER_GPU];
}

static void follow_queue(struct pod_run *run)
{
    const struct workload *workload = run_workload(run);

    if (run->queue && (!workload || run_is_adrift(run)))
        return;
    xstrset(&run->queue, workload ? workload->queue->name : "");
    run->queue_kind = !workload          ? ""
                      : workload->ticket ? "ClusterQueue"
                                         : space_kind(workload->queue->space)->name;
}

static void review(struct reconciler *reconciler, struct pod_run *run, bool gone)
{
    run->elsewhere = pod_is_elsewhere(reconciler, run->pod);
    follow_queue(run);
    /* It must not change while the run is in a guarantee. */
    if (!run->gpus)
        run->gpus = gpus_of(reconciler, run);
    run_judge(reconciler, run, gone);
    guarantees_place(&reconciler->runs, run);
}

static const char *keep(struct arena *arena, const char *text)
{
    return text ? arena_strndup(arena, text, str_fitting_length(text, MOST_TEXT_BYTES)) : NULL;
}

static const char *user_of(const struct lineage *lineage)
{
    for (size_t i = lineage->length; i-- > 0;) {
        const struct meta *meta = lineage->chain[i].meta;
        const char *user = str_or(pairs_get(meta->annotations, USER_ANNOTATION),
                                  pairs_get(meta->labels, USER_ANNOTATION));

        if (!str_empty(user))
            return user;
    }
    return "";
}

static const char *model_of(const struct node *node)
{
    static const char *const labels[] = {"nvidia.com/gpu.product", "amd.com/gpu.product-name"};

    for (size_t i = 0; node && i < ARRAY_LEN(labels); i++) {
        if (pairs_get(node->labels, labels[i]))
            return pairs_get(node->labels, labels[i]);
    }
    return "";
}

/* A job outlasts its pods, so it is known by what they all descend from. */
static void describe_job(struct reconciler *reconciler, const struct managed_pod *pod,
                         struct run_record *record)
{
    struct arena *arena = &reconciler->runs.batch.arena;
    struct lineage lineage;
    bool complete = lineage_of(reconciler, pod, &lineage);
    const struct ancestor *origin = lineage.chain;

    if (complete) {
        struct group_source source = grouping_source(&reconciler->scratch, &lineage);

        origin = source.each_pod ? source.top : source.anchor;
    }

    const char *title = lineage.chain[lineage.length - 1].self.name, *job = origin->self.uid;

    if (pod->admission && pod->admission->ticket.workload.ticket) {
        title = kueue_title(&pod->admission->ticket.workload);
        job = origin == lineage.chain ? pod->admission->key : job;
    } else if (pod->group && !pod->generated) {
        title = group_name(pod->group);
        job = pod->group->entry ? pod->group->entry->object.uid : pod->group->key;
    }
    record->workload = keep(arena, title);
    record->job = keep(arena, job);
    record->user = keep(arena, user_of(&lineage));
    record->submitted_ms =
        LESSER((origin->kind ? origin->meta : &pod->meta)->age / MS_NS, record->start_ms);
    arena_release(&reconciler->scratch);
}

static void tell(struct reconciler *reconciler, struct pod_run *run)
{
    struct arena *arena = &reconciler->runs.batch.arena;
    const struct pod_entry *entry = run->pod->entry;
    const struct workload *workload = run_workload(run);
    int64_t borrowed = run_borrowed(run);
    uint64_t hash = hash_string(hash_string((uint64_t)borrowed, run->queue), run->queue_kind);

    /* Nothing more is said of one that has ended. */
    hash = run->ended ? 1 : hash_string(hash, run->outcome) | 2;
    hash = run->ended || !run->elsewhere ? hash : 4;
    if (hash == run->told_hash)
        return;
    run->told_hash = hash;
    if (run->elsewhere)
        return;

    struct run_record record = {
        .uid = keep(arena, entry->object.uid),
        .namespace = keep(arena, entry->object.namespace),
        .pod = keep(arena, entry->object.name),
        .queue = keep(arena, run->queue),
        .queue_kind = run->queue_kind,
        .node = keep(arena, run->node),
        .model = keep(arena, run->gpus ? model_of(node_of(reconciler, run)) : ""),
        .gpus = run->gpus,
        .borrowed = borrowed,
        .millicores = entry->shape->request.basic[METER_CPU],
        .memory_bytes = entry->shape->request.basic[METER_MEMORY],
        .priority = workload ? workload->priority : 0,
        .preemptible = !workload || workload->ticket || workload->preemptible,
        .ended = run->ended,
        .adrift = !workload || run_is_adrift(run),
        .start_ms = run->start_ms,
        .at_ms = reconciler->now_ms,
        .end_ms = run->end_ms,
        .outcome = run->outcome,
        .cause = keep(arena, run->cause),
        .claimant = eviction_note_claimant(arena, run->note),
        .note = keep(arena, run->note),
    };

    describe_job(reconciler, run->pod, &record);
    VEC_PUSH(&reconciler->runs.batch.records, record);
}

void runs_forget(struct reconciler *reconciler, struct managed_pod *pod)
{
    struct pod_run *run = STEAL(pod->run);

    if (!run)
        return;
    if (!run->ended)
        run->end_ms = reconciler->now_ms;
    run->ended = true;
    review(reconciler, run, true);
    if (reconciler->runs.enabled)
        tell(reconciler, run);
    list_remove(&run->stale);
    list_remove(&run->due);
    free(run->node);
    free(run->queue);
    free(run->disruption);
    free(run->cause);
    free(run->note);
    free(run);
}

void runs_release(struct runs_state *runs)
{
    map_release(&runs->guarantees);
    run_batch_release(&runs->batch);
}

bool runs_can_tell(const struct reconciler *reconciler)
{
    return !reconciler->stale_pods.count && !reconciler->stale_groups.count &&
           !reconciler->engine->forest_stale;
}

bool reconciler_take_runs(struct reconciler *reconciler, bool census, struct run_batch *batch)
{
    struct runs_state *runs = &reconciler->runs;
    struct pod_run *run;

    if (!runs_can_tell(reconciler))
        return false;
    if (census) {
        MAP_EACH(entry, &reconciler->shelves[KIND_POD].objects, struct pod_entry) {
            if (!entry->managed || !entry->managed->run)
                continue;
            entry->managed->run->told_hash = 0;
            runs_touch(reconciler, entry->managed);
        }
    }
    while ((run = LIST_POP(&runs->stale, struct pod_run, stale))) {
        review(reconciler, run, false);
        list_add(&runs->due, &run->due);
    }
    guarantees_settle(runs, reconciler->engine);
    while ((run = LIST_POP(&runs->due, struct pod_run, due)))
        tell(reconciler, run);
    *batch = runs->batch;
    batch->census = census;
    runs->batch = (struct run_batch){0};
    return census || batch->records.count;
}
