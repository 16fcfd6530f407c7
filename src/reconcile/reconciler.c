#include "reconcile/reconciler.h"

#include "reconcile/state.h"

/* A report is followed by a pause of a millisecond for each object that it looked at, which keeps
 * status from crowding out decisions in a busy cluster. */
enum {
    LONGEST_PAUSE_MS = 10000
};
enum {
    SHORTEST_HISTORY_INTERVAL_MS = 10000
};

bool hold_clear(struct hold *hold)
{
    bool held = hold->reason != NULL;

    free(hold->message);
    *hold = (struct hold){0};
    return held;
}

bool hold_set(struct hold *hold, const char *reason, const char *format, ...)
{
    SCOPED(text) struct text message = {0};
    va_list arguments;

    va_start(arguments, format);
    text_vprintf(&message, format, arguments);
    va_end(arguments);
    if (str_equal(hold->reason, reason) && str_equal(hold->message, message.bytes))
        return false;
    hold->reason = reason;
    xstrset(&hold->message, message.bytes);
    return true;
}

bool hold_unchecked(struct hold *hold, const char *constraint)
{
    return hold_set(hold, "UnsupportedConstraint",
                    "it has %s, which this version of allot does not check, and will not ignore",
                    constraint);
}

struct reconciler *reconciler_new(const struct reconciler_options *options)
{
    struct reconciler *reconciler = NEW(struct reconciler);

    reconciler->engine = engine_new();
    reconciler->scheduler_names = xstrdup(options->scheduler_names);
    reconciler->system_namespace = xstrdup(options->system_namespace);
    reconciler->shelves = xcalloc(kind_count(), sizeof(struct shelf));
    reconciler->policy = settings_policy(NULL, NULL, NULL);
    reconciler->pools = (struct pools_state){options->partition, xstrdup(options->pool)};
    reconciler->webhook = options->webhook;
    reconciler->finite = options->finite;
    reconciler->kueue.context_stale = true;
    reconciler->epoch_ms = options->epoch_ms;
    reconciler->silent = options->silent || options->passive || options->shadow;
    reconciler->shadow = options->passive ? NULL : options->shadow;
    reconciler->engine->passive = reconciler->holds_restored = options->passive;
    reconciler->runs.enabled = options->records_runs;
    reconciler->report_at_ms = NEVER;
    sharing_init(reconciler, options->image);
    if (options->installs_classes)
        class_installer_start(reconciler);
    return reconciler;
}

void reconciler_catch_up(struct reconciler *reconciler)
{
    do {
        tenancy_settle(reconciler);
        shaping_settle(reconciler);
        volumes_settle(reconciler);
        sharing_settle(reconciler);
        bindings_settle(reconciler);
        kueue_settle_owners(reconciler);
        pods_settle(reconciler);
        groups_settle(reconciler);
        groups_follow_holds(reconciler);
        kueue_settle(reconciler);
    } while (reconciler->companies.stale_selections.count || reconciler->stale_pods.count ||
             reconciler->due_convoys.count || reconciler->volumes.stale_users.count ||
             reconciler->sharing.stale_hosts.count);
}

void reconciler_free(struct reconciler *reconciler)
{
    if (!reconciler)
        return;
    reconciler->runs.enabled = false;
    /* Pods go first, so that nothing is worked out again for them. */
    for (size_t id = KIND_POD, done = 0; done < kind_count(); done++) {
        reconciler_list_begin(reconciler, kind_at(id));
        store_sweep(reconciler, kind_at(id));
        id = (id + kind_count() - 1) % kind_count();
    }
    reconciler_catch_up(reconciler);
    runs_release(&reconciler->runs);
    limits_release(reconciler);
    sharing_release(reconciler);
    engine_free(reconciler->engine);
    chores_release(&reconciler->chores);
    for (size_t id = 0; id < kind_count(); id++)
        map_release(&reconciler->shelves[id].objects);
    map_release(&reconciler->dependents);
    map_release(&reconciler->groups);
    map_release(&reconciler->volumes.earmarks);
    map_release(&reconciler->volumes.driver_labels);
    map_release(&reconciler->budgets);
    kueue_release(&reconciler->kueue);
    arena_release(&reconciler->good_kueue.arena);
    arena_release(&reconciler->good_config.arena);
    arena_release(&reconciler->good_shard.arena);
    companies_release(&reconciler->companies);
    arena_release(&reconciler->scratch);
    counts_free(reconciler->counts);
    free(reconciler->pools.own);
    free(reconciler->shelves);
    free(reconciler->scheduler_names);
    free(reconciler->system_namespace);
    free(reconciler);
}

void reconciler_set_time(struct reconciler *reconciler, int64_t now_ms)
{
    reconciler->now_ms = reconciler->engine->now_ms = now_ms;
    if (now_ms >= LESSER(engine_deadline(reconciler->engine), reconciler_next_tick(reconciler)))
        reconciler->settled = false;
    chores_advance(reconciler);
}

void reconciler_put(struct reconciler *reconciler, const struct kind *kind,
                    const struct doc *object)
{
    if (kind_id(kind) == KIND_SETTINGS && !settings_concern(reconciler, object))
        return;
    shadow_foresee(reconciler, kind, object, false);
    reconciler->settled = false;
    store_put(reconciler, kind, object);
    arena_release(&reconciler->scratch);
}

void reconciler_remove(struct reconciler *reconciler, const struct kind *kind,
                       const struct doc *object)
{
    shadow_foresee(reconciler, kind, object, true);
    reconciler->settled = false;
    store_remove(reconciler, kind, object);
}

void reconciler_list_begin(struct reconciler *reconciler, const struct kind *kind)
{
    reconciler->shelves[kind_id(kind)].listing++;
}

void reconciler_list_end(struct reconciler *reconciler, const struct kind *kind, bool served)
{
    const struct shelf *shelf = &reconciler->shelves[kind_id(kind)];

    /* Pods below such a kind were grouped without it, and now wait if their owner is missing. */
    if (kind->optional && served != (shelf->listing_done && !shelf->unserved))
        pods_touch_all(reconciler);
    reconciler->settled = false;
    reconciler->shelves[kind_id(kind)].unserved = !served;
    reconciler->shelves[kind_id(kind)].listing_done = true;
    store_sweep(reconciler, kind);
    volumes_note_listed(reconciler, kind);
    if (kind_id(kind) == KIND_WORKLOAD)
        kueue_touch(reconciler, NULL);
    if (kind_id(kind) != KIND_POD_GROUP)
        return;
    /* A PodGroup may have come and gone unseen, or the kind may have just been installed. */
    MAP_EACH(group, &reconciler->groups, struct group) {
        group->creation_sent = false;
        group_want_record(reconciler, group);
        group_want_hold_record(reconciler, group);
    }
}

bool reconciler_decide(struct reconciler *reconciler, size_t steps)
{
    SCOPED(decision) struct decision decision = {0};

    for (; !reconciler->settled && steps > 0; steps--) {
        reconciler_catch_up(reconciler);
        if (!reconciler->holds_restored) {
            groups_restore_holds(reconciler);
            kueue_restore_cascades(reconciler);
        }
        reconciler->holds_restored = true;
        reconciler->settled = !engine_decide(reconciler->engine, &decision);
        metrics_note_decision(reconciler, &decision);
        binding_start(reconciler, decision.placed.items, decision.placed.count);
        VEC_EACH(eviction, &decision.evicted)
            eviction_start(reconciler, eviction, decision.claimant);
        kueue_follow_decision(reconciler, &decision, group_of(decision.claimant));
        shadow_note_decision(reconciler, &decision);
        groups_follow_holds(reconciler);
    }
    if (reconciler->settled)
        queues_warn(reconciler);
    return reconciler->settled;
}

int64_t reconciler_next_tick(const struct reconciler *reconciler)
{
    int64_t history_ms =
        reconciler->engine->history_kept_ms ? reconciler->engine->tick_at_ms : NEVER;

    return LESSER(history_ms, kueue_next_sample(reconciler));
}

int64_t reconciler_verbosity(const struct reconciler *reconciler)
{
    return reconciler->policy.verbosity;
}

void reconciler_flush(struct reconciler *reconciler)
{
    queues_store_history(reconciler, true);
}

static bool has_news(const struct reconciler *reconciler)
{
    const struct engine *engine = reconciler->engine;

    return kueue_has_news(reconciler) || reconciler->unreported_groups.count ||
           engine->changed_queues.count || engine->changed_workloads.count ||
           engine->ledger_version != reconciler->reviewed_ledger_version;
}

void reconciler_report(struct reconciler *reconciler)
{
    struct engine *engine = reconciler->engine;

    if (reconciler->settled)
        outsiders_report(reconciler);
    if (engine->ticks != reconciler->stored_ticks &&
        reconciler->now_ms - reconciler->history_stored_ms >= SHORTEST_HISTORY_INTERVAL_MS) {
        reconciler->stored_ticks = engine->ticks;
        reconciler->history_stored_ms = reconciler->now_ms;
        queues_store_history(reconciler, false);
    }
    if (reconciler->report_at_ms == NEVER && has_news(reconciler)) {
        reconciler->report_at_ms =
            GREATER(reconciler->now_ms + REPORT_DELAY_MS, reconciler->quiet_until_ms);
    }
    if (!reconciler->settled || reconciler->now_ms < reconciler->report_at_ms)
        return;

    uint64_t visits_before = engine->nodes_asked + engine->steps;

    reasons_review(engine);

    /* A thousand visits to nodes count as one object, and so do ten lines. */
    size_t effort = (engine->nodes_asked + engine->steps - visits_before) / 1000 +
                    engine->lines.count / 10 + queues_report(reconciler) +
                    groups_report(reconciler);

    effort += kueue_report(reconciler);
    reconciler->reviewed_ledger_version = engine->ledger_version;
    reconciler->report_at_ms = NEVER;
    reconciler->quiet_until_ms =
        reconciler->now_ms + (int64_t)LESSER(effort, (size_t)LONGEST_PAUSE_MS);
}

int64_t reconciler_deadline(const struct reconciler *reconciler)
{
    int64_t own_ms = LESSER(reconciler->report_at_ms, chores_deadline(&reconciler->chores));

    return LESSER(own_ms, engine_deadline(reconciler->engine));
}

struct intent *reconciler_next_intent(struct reconciler *reconciler, enum urgency urgency)
{
    return reconciler->settled || urgency == URGENCY_DECISION ? chores_next(reconciler, urgency)
                                                              : NULL;
}

void reconciler_finish(struct reconciler *reconciler, struct intent *intent,
                       const struct outcome *outcome)
{
    metrics_note_write(reconciler, intent, outcome);
    chores_finish(reconciler, intent, outcome);
    arena_release(&reconciler->scratch);
}

/* A sweep that is put off for its cost is not a fault. This one does not count toward that cost,
 * or each check would ask for another. */
static bool sweep_finds_nothing(struct reconciler *reconciler)
{
    struct engine *engine = reconciler->engine;
    const struct engine former = *engine;

    engine->sweep_wanted = true;
    reconciler->settled = false;

    bool nothing = reconciler_decide(reconciler, 1);

    engine->swept_ms = former.swept_ms;
    engine->wasted_steps = former.wasted_steps;
    engine->sweep_at_ms = former.sweep_at_ms;
    engine->reserve_again_ms = former.reserve_again_ms;
    return nothing;
}

bool reconciler_check(struct reconciler *reconciler, struct error *err)
{
    /* Deriving every pod and group afresh must change no fact, and so start nothing. */
    uint64_t ledger_version = reconciler->engine->ledger_version;

    pods_touch_all(reconciler);
    reconciler_catch_up(reconciler);

    const struct workload *changed =
        LINK_ENTRY(reconciler->engine->stale_workloads.first, struct workload, stale);

    if (changed)
        return error_set(err, "workload '%s' was out of date", changed->name);
    if (!sweep_finds_nothing(reconciler) || ledger_version != reconciler->engine->ledger_version)
        return error_set(err, "some pod was out of date");
    return engine_check(reconciler->engine, err);
}
