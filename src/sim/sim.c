#include "sim/world.h"

/* Long enough for a reservation to be made, and a broken gang to be released. */
#define BRIEF_HORIZON_MS (10 * MINUTE_MS)

struct submission {
    struct alarm alarm;
    const struct manifest *manifest;
};

static bool rings_first(const struct heap_slot *left, const struct heap_slot *right)
{
    const struct alarm *a = CONTAINER_OF(left, struct alarm, slot);
    const struct alarm *b = CONTAINER_OF(right, struct alarm, slot);

    if (a->at_ms != b->at_ms)
        return a->at_ms < b->at_ms;
    return a->turn != b->turn ? a->turn < b->turn : a->sequence < b->sequence;
}

void alarm_set(struct sim *sim, struct alarm *alarm, int64_t at_ms, enum turn turn,
               void (*ring)(struct sim *sim, struct alarm *alarm))
{
    heap_remove(&sim->alarms, &alarm->slot);
    if (at_ms == NEVER)
        return;
    *alarm = (struct alarm){at_ms, turn, sim->sequence++, ring};
    heap_put(&sim->alarms, &alarm->slot);
}

static void submit(struct sim *sim, struct alarm *alarm)
{
    const struct manifest *manifest = CONTAINER_OF(alarm, struct submission, alarm)->manifest;
    const struct sim_object *former =
        sim_find(sim, manifest->kind, manifest->namespace, manifest->name);

    if (former || !manifest->recorded)
        resumption_finish(sim);
    /* The name is free only once the pod is gone. */
    if (former && former->phase == SIM_TERMINATING)
        alarm_set(sim, alarm, former->timer.at_ms, TURN_CREATE, submit);
    else
        sim_submit(sim, manifest);
}

void sim_add_manifests(struct sim *sim, struct manifests *manifests)
{
    manifests_link(manifests);
    VEC_EACH(manifest, &manifests->list) {
        struct submission *submission = ARENA_NEW(&sim->arena, struct submission, 1);

        submission->manifest = *manifest;
        alarm_set(sim, &submission->alarm, sim->options.all_at_once ? 0 : (*manifest)->submit_ms,
                  TURN_CREATE, submit);
    }
}

static struct shards *scheduler_of(const struct sim *sim)
{
    return shards_new(
        &(struct reconciler_options){sim->options.scheduler_names, .epoch_ms = sim->epoch_ms,
                                     .webhook = !sim->manifests->without_webhook,
                                     .finite = sim->options.until_ms == NEVER, .silent = true},
        NULL);
}

void sim_restart(struct sim *sim)
{
    shards_free(sim->shards);
    sim->shards = scheduler_of(sim);
    shards_set_time(sim->shards, sim->epoch_ms + sim->now_ms);
    sim_publish_all(sim);
}

struct sim *sim_new(struct manifests *manifests, const struct sim_options *options)
{
    struct sim *sim = NEW(struct sim);

    sim->options = *options;
    sim->manifests = manifests;
    sim->epoch_ms = manifests->taken_ms ? manifests->taken_ms : SIM_EPOCH_MS;
    sim->shards = scheduler_of(sim);
    for (size_t id = 0; id < kind_count(); id++)
        shards_list_end(sim->shards, kind_at(id), true, NULL);
    sim->alarms.before = rings_first;
    sim_add_manifests(sim, manifests);
    return sim;
}

void sim_free(struct sim *sim)
{
    if (!sim)
        return;
    heap_release(&sim->alarms);
    MAP_EACH(object, &sim->objects, struct sim_object)
        sim_object_free(object);
    map_release(&sim->objects);
    map_release(&sim->gpu_times);
    VEC_EACH(batch, &sim->batches)
        heap_release(&(*batch)->vacancies);
    VEC_RELEASE(&sim->batches);
    map_release(&sim->reserved_groups);
    VEC_RELEASE(&sim->events);
    VEC_RELEASE(&sim->notices);
    findings_release(&sim->warnings);
    review_context_free(sim->review);
    shards_free(sim->shards);
    arena_release(&sim->arena);
    free(sim);
}

struct shards *sim_shards(struct sim *sim)
{
    return sim->shards;
}

struct findings *sim_warnings(struct sim *sim)
{
    return &sim->warnings;
}

void sim_record(struct sim *sim, const char *type, const struct sim_object *pod)
{
    struct pod_view view = shards_view_pod(sim->shards, pod->arena, pod->namespace, pod->name);

    sim->active_ms = sim->now_ms;
    VEC_PUSH(&sim->events, {sim->now_ms, type, pod->namespace, pod->name, view.workload, pod->node,
                            .devices = view.devices});
}

static bool apply_intents(struct sim *sim, enum urgency urgency)
{
    bool any = false;

    for (struct intent *intent; (intent = shards_next_intent(sim->shards, urgency)); any = true) {
        SCOPED(arena) struct arena arena = {0};
        struct outcome outcome = {.status = 200};

        if (!sim->options.tap) {
            sim_apply(sim, intent);
        } else if (!sim_apply_tapped(sim, intent, &arena, &outcome)) {
            sim_restart(sim);
            return true;
        }
        shards_finish(intent, &outcome);
        shards_decide(sim->shards, urgency == URGENCY_DECISION ? 0 : SIZE_MAX);
    }
    return any;
}

static int64_t next_alarm_ms(const struct sim *sim)
{
    const struct alarm *alarm = HEAP_TOP(&sim->alarms, struct alarm, slot);

    return alarm ? alarm->at_ms : NEVER;
}

static bool run_instant(struct sim *sim, struct error *err)
{
    shards_set_time(sim->shards, sim->epoch_ms + sim->now_ms);
    for (bool busy = true; busy;) {
        while (next_alarm_ms(sim) <= sim->now_ms) {
            struct alarm *alarm = HEAP_TOP(&sim->alarms, struct alarm, slot);

            heap_remove(&sim->alarms, &alarm->slot);
            alarm->ring(sim, alarm);
            sim->active_ms = sim->now_ms;
            sim_collect_garbage(sim);
        }
        resumption_finish(sim);
        sim_find_late_owners(sim);
        reservations_supply(sim);
        controllers_sync(sim);
        storage_sync(sim);
        budgets_sync(sim);
        if (sim->pods_made > MANIFESTS_MAX_PODS)
            return error_set(
                err, "the run makes more than the limit of %d pods; shorten it with --until",
                MANIFESTS_MAX_PODS);
        if (shards_regroup(sim->shards))
            sim_publish_all(sim);
        shards_decide(sim->shards, SIZE_MAX);
        if (sim->options.check && !shards_check(sim->shards, err))
            return error_wrap(err, "at %lld ms the checker found a fault in allot",
                              (long long)sim->now_ms);
        /* Records wait for a settled reconciler, so they go in a pass that binds nothing. */
        busy = apply_intents(sim, URGENCY_DECISION) || apply_intents(sim, URGENCY_RECORD) ||
               !shards_decide(sim->shards, 0);
    }
    sim_account(sim);
    return true;
}

/* History is weighed for ever, so that alone does not keep a run going. */
static int64_t next_instant_ms(const struct sim *sim)
{
    int64_t deadline_ms = shards_deadline(sim->shards), tick_ms = shards_next_tick(sim->shards);
    int64_t next_ms =
        LESSER(next_alarm_ms(sim), deadline_ms == NEVER ? NEVER : deadline_ms - sim->epoch_ms);

    if (resumption_is_brief(sim) && next_alarm_ms(sim) == NEVER &&
        next_ms - sim->active_ms > BRIEF_HORIZON_MS)
        return NEVER;
    if (tick_ms != NEVER && (next_ms != NEVER || sim->options.until_ms != NEVER))
        next_ms = LESSER(next_ms, tick_ms - sim->epoch_ms);
    return GREATER(next_ms, sim->now_ms + 1);
}

int64_t sim_next_instant_ms(const struct sim *sim)
{
    return next_instant_ms(sim);
}

bool sim_run_instant(struct sim *sim, int64_t at_ms, struct error *err)
{
    sim->now_ms = at_ms;
    return run_instant(sim, err);
}

static bool run_from(struct sim *sim, int64_t from_ms, struct error *err)
{
    int64_t until_ms = sim->options.until_ms;

    for (int64_t next_ms = from_ms; next_ms != NEVER && next_ms <= until_ms;
         next_ms = next_instant_ms(sim)) {
        if (next_ms > DURATION_MAX_MS)
            return error_set(
                err, "the run lasts longer than the limit of 100 years; shorten it with --until");
        sim->now_ms = next_ms;
        if (!run_instant(sim, err))
            return false;
    }
    sim->now_ms = until_ms != NEVER ? until_ms : sim->active_ms;
    return true;
}

bool sim_run(struct sim *sim, struct error *err)
{
    return run_from(sim, 0, err);
}

bool sim_run_on(struct sim *sim, int64_t ms, struct error *err)
{
    sim->options.until_ms = sim->now_ms + ms;
    return run_from(sim, sim->now_ms, err);
}
