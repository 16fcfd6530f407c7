/* Which work has a stopwatch, what its limit is, and when it is warned and timed out. */
#include "reconcile/limits/stopwatch.h"

#include "dialect/kai/names.h"
#include "dialect/kai/records.h"

void stopwatch_touch(struct reconciler *reconciler, struct stopwatch *watch)
{
    list_add(&reconciler->limits.stale, &watch->stale);
    reconciler->settled = false;
}

static struct stopwatch *stopwatch_for(struct reconciler *reconciler, const char *key)
{
    struct stopwatch *watch = map_get(&reconciler->limits.stopwatches, key);

    if (!watch) {
        watch = NEW(struct stopwatch);
        watch->key = xstrdup(key);
        watch->namespace = str_printf("%.*s", (int)strcspn(key, "/"), key);
        watch->pod_group = map_get(&reconciler->shelves[KIND_POD_GROUP].objects, key);
        map_put(&reconciler->limits.stopwatches, watch->key, watch);
    }
    stopwatch_touch(reconciler, watch);
    return watch;
}

static void unwatch_owner(struct reconciler *reconciler, struct stopwatch *watch)
{
    if (watch->owner_watch.link.list)
        store_undepend(reconciler, &watch->owner_watch);
}

static void stopwatch_free(struct reconciler *reconciler, struct stopwatch *watch)
{
    map_remove(&reconciler->limits.stopwatches, watch->key);
    list_remove(&watch->stale);
    unwatch_owner(reconciler, watch);
    chore_cancel(reconciler, &watch->timer);
    chore_cancel(reconciler, &watch->write);
    free(watch->anchor);
    free(watch->namespace);
    free(watch->key);
    free(watch);
}

/* It then only keeps up with the record, in case the work comes here. */
static bool is_elsewhere(const struct stopwatch *watch)
{
    return !watch->groups.count && watch->pod_group && watch->pod_group->elsewhere;
}

void limits_follow_pool(struct reconciler *reconciler, const struct group *group)
{
    struct stopwatch *watch = map_get(&reconciler->limits.stopwatches, group->key);

    if (watch)
        stopwatch_touch(reconciler, watch);
}

void limits_observe_pod_group(struct reconciler *reconciler, const struct object *pod_group,
                              const struct doc *doc)
{
    struct stopwatch *watch = map_get(&reconciler->limits.stopwatches, pod_group->key);
    const char *text = meta_annotation(doc, TIME_USED_ANNOTATION);
    int64_t expired_ms = record_read_timed_out(meta_annotation(doc, TIMED_OUT_ANNOTATION));
    bool unread = !watch || !watch->pod_group || is_elsewhere(watch);
    struct time_record record;
    bool has_record = unread && time_record_read(text, &record);

    if (!watch && !has_record && !expired_ms)
        return;
    watch = stopwatch_for(reconciler, pod_group->key);
    if (!doc && !watch->groups.count) {
        stopwatch_free(reconciler, watch);
        return;
    }
    if (is_elsewhere(watch))
        watch->expired_ms = 0;
    watch->pod_group = doc ? pod_group : NULL;
    watch->stored_hash = stopwatch_hash(text, expired_ms);
    /* The one that it has just made says nothing new. */
    if (unread && !watch->creation_sent) {
        watch->expired_ms = GREATER(watch->expired_ms, expired_ms);
        watch->record = has_record ? record : watch->record;
        watch->restored = has_record;
    }
    watch->creation_sent = false;
    if (!watch->groups.count) {
        SCOPED(meta) struct meta meta = {0};

        meta_read(&meta, doc);
        free(watch->anchor);
        watch->anchor = STEAL(meta.owner);
    }
}

static struct pairs *reference_to(const struct ancestor *owner)
{
    const struct pair fields[] = {{"apiVersion", owner->self.api_version},
                                  {"kind", owner->self.kind},
                                  {"name", owner->self.name},
                                  {"uid", owner->self.uid}};

    return pairs_new(fields, ARRAY_LEN(fields));
}

/* Relabelling work does not free it from the limit of a class that it has run as. */
static int64_t imposed_limit_ms(const struct group *group, unsigned classes)
{
    int64_t limit_ms = 0;

    classes |= 1U << group->work_class;
    for (unsigned work = 0; classes >> work; work++) {
        if (classes >> work & 1)
            limit_ms = time_limit_shorter(limit_ms, queues_time_limit(group->workload.queue, work));
    }
    return limit_ms;
}

static void take_off(struct reconciler *reconciler, struct managed_pod *pod)
{
    list_remove(&pod->timed);
    if (pod->eviction && pod->eviction->cause == EVICT_TIMED_OUT &&
        pod->eviction->state == EVICTION_PLANNED)
        eviction_release(reconciler, pod->eviction);
}

static void attach(struct reconciler *reconciler, struct group *group, struct stopwatch *watch)
{
    if (group->stopwatch)
        stopwatch_touch(reconciler, group->stopwatch);
    list_remove(&group->of_stopwatch);
    group->stopwatch = watch;
    if (watch)
        list_add(&watch->groups, &group->of_stopwatch);
    for (size_t i = 0; i < group->members.slots.count; i++)
        take_off(reconciler, HEAP_AT(&group->members, i, struct managed_pod, seniority));
    if (group->members.slots.count)
        group_touch_members(reconciler, group);
}

void limits_follow_group(struct reconciler *reconciler, struct group *group,
                         const struct group_facts *facts)
{
    bool timed = facts && (facts->limit_ms || imposed_limit_ms(group, 0));

    if (!timed && !reconciler->limits.stopwatches.count)
        return;

    const struct group_source *source = facts ? facts->generated.source : NULL;
    bool shared = source && source->each_pod;
    const char *key = shared
                          ? arena_printf(&reconciler->scratch, "%s/%s", facts->generated.namespace,
                                         grouping_name_of(&reconciler->scratch, source->top))
                          : group->key;
    struct stopwatch *watch = timed || (facts && map_get(&reconciler->limits.stopwatches, key))
                                  ? stopwatch_for(reconciler, key)
                                  : NULL;

    if (watch != group->stopwatch)
        attach(reconciler, group, watch);
    if (!watch)
        return;
    watch->shared = shared;
    free(watch->anchor);
    watch->anchor = source ? reference_to(shared ? source->top : source->anchor) : NULL;
    group->declared_limit_ms = facts->limit_ms;

    int64_t imposed_ms = imposed_limit_ms(group, watch->record.classes);

    if (imposed_ms != group->imposed_limit_ms)
        group_touch_members(reconciler, group);
    group->imposed_limit_ms = imposed_ms;
    LIST_EACH(pod, &group->unsynced, struct managed_pod, unsynced)
        stopwatch_sort_pod(watch, pod);
}

void limits_follow_move(struct reconciler *reconciler, struct managed_pod *pod,
                        const struct group *next)
{
    const struct stopwatch *former = pod->group->stopwatch;

    take_off(reconciler, pod);
    /* A running pod that is edited out of its group takes its past along. */
    if (former && next && pod->node && pod->group->imposed_limit_ms &&
        !map_get(&reconciler->limits.stopwatches, next->key)) {
        struct stopwatch *watch = stopwatch_for(reconciler, next->key);

        watch->record = former->record;
        watch->record.resume_with = 0;
    }
}

void limits_follow_eviction(struct reconciler *reconciler, const struct group *group)
{
    group->stopwatch->evicting = true;
    stopwatch_touch(reconciler, group->stopwatch);
}

struct limit {
    int64_t ms, imposed_ms; /* each 0 if there is none */
    enum limit_source source;
};

/* For work that has no pods left to say what its limit is. Only its own annotation can bring it
 * back: a Project's new limit must not wake all that ever timed out. */
static struct limit limit_at_rest(const struct reconciler *reconciler,
                                  const struct stopwatch *watch)
{
    const struct time_record *record = &watch->record;
    struct limit limit = {record->at_ms ? record->limit_ms : watch->expired_ms, 0, record->source};
    const char *text = record->resume_with ? stopwatch_owners_limit(reconciler, watch) : NULL;

    if (text_duration(text, 0))
        return (struct limit){text_duration(text, 0), 0, LIMIT_OF_OWNER};
    if (!text && record->resume_with && record->source == LIMIT_OF_OWNER &&
        stopwatch_owner(reconciler, watch))
        limit.ms = 0;
    return limit;
}

static struct limit limit_of(struct reconciler *reconciler, struct stopwatch *watch)
{
    struct time_record *record = &watch->record;
    unsigned classes = record->classes;
    struct limit limit = {0};

    if (!watch->groups.count || (watch->expired_ms && record->source == LIMIT_OF_PROJECT &&
                                 !watch->running.count && !watch->waiting.count))
        return limit_at_rest(reconciler, watch);
    LIST_EACH(group, &watch->groups, struct group, of_stopwatch) {
        classes |= (unsigned)record->running << group->work_class;
        limit.ms = time_limit_shorter(limit.ms, group->declared_limit_ms);
        limit.imposed_ms = time_limit_shorter(limit.imposed_ms, group->imposed_limit_ms);
    }
    if (classes != record->classes) {
        record->classes = classes;
        LIST_EACH(group, &watch->groups, struct group, of_stopwatch)
            group_touch(reconciler, group);
    }
    limit.ms = time_limit_shorter(limit.ms, limit.imposed_ms);
    if (limit.imposed_ms && limit.ms == limit.imposed_ms)
        limit.source = LIMIT_OF_PROJECT;
    else if (limit.ms && watch->anchor && !stopwatch_owners_limit(reconciler, watch))
        limit.source = LIMIT_OF_POD;
    return limit;
}

/* However late the warning comes, as when the limit is new or the scheduler was down, its notice is
 * given in full. A later change can bring that end forward, but only a limit beyond it puts it
 * off, so editing an annotation to and fro wins nothing. */
static void warn(struct reconciler *reconciler, struct stopwatch *watch, int64_t used_ms)
{
    struct time_record *record = &watch->record;
    int64_t notice_ms = time_limit_notice_ms(record->limit_ms);
    int64_t ends_ms = GREATER(record->limit_ms, used_ms + notice_ms);

    if (!record->running || used_ms < record->limit_ms - notice_ms ||
        (record->ends_ms && record->ends_ms <= ends_ms))
        return;
    record->ends_ms = ends_ms;
    stopwatch_announce(reconciler, watch, TIME_LIMIT_NEAR,
                       time_limit_warning(&reconciler->scratch, record->limit_ms, record->source,
                                          ends_ms - used_ms));
}

static void judge(struct reconciler *reconciler, struct stopwatch *watch, struct limit limit)
{
    struct time_record *record = &watch->record;
    int64_t used_ms = time_record_used_ms(record, reconciler->now_ms);

    if (!limit.ms || limit.ms > watch->expired_ms)
        watch->expired_ms = 0;
    if (watch->expired_ms)
        return;
    record->limit_ms = limit.ms;
    record->source = limit.source;
    if (!limit.ms || limit.ms > record->ends_ms)
        record->ends_ms = 0;
    if (!limit.ms)
        return;
    warn(reconciler, watch, used_ms);
    /* No pod should start only to be stopped, and work that has finished is left as it is. */
    if (record->running ? !record->ends_ms || used_ms < record->ends_ms
                        : !watch->waiting.count || used_ms < limit.ms)
        return;
    watch->expired_ms = limit.ms;
    watch->stop_sent = false;
    record->resume_with = 0;
    stopwatch_announce(
        reconciler, watch, TIMED_OUT,
        arena_printf(&reconciler->scratch, "it has used up %s, and is stopped",
                     time_limit_words(&reconciler->scratch, limit.ms, limit.source)));
}

static struct allowance_left allowance_of(const struct stopwatch *watch, int64_t imposed_ms,
                                          int64_t now_ms)
{
    const struct time_record *record = &watch->record;
    struct allowance_left left = {0};

    /* A budget may hold back a shorter limit of the work's own, but not beyond its Project's. */
    if (watch->expired_ms)
        left.verdict = imposed_ms && time_record_used_ms(record, now_ms) >= imposed_ms
                           ? TIME_OUT_FORCED
                           : TIME_OUT_DUE;
    if (!record->limit_ms)
        return left;
    left.left_ms = record->ends_ms ? GREATER(record->ends_ms - record->used_ms, 1)
                                   : GREATER(record->limit_ms - record->used_ms,
                                             time_limit_notice_ms(record->limit_ms));
    left.until_ms = record->running ? record->at_ms + left.left_ms : 0;
    return left;
}

static void wake(struct reconciler *reconciler, struct chore *chore)
{
    stopwatch_touch(reconciler, CONTAINER_OF(chore, struct stopwatch, timer));
}

static void set_timer(struct reconciler *reconciler, struct stopwatch *watch, int64_t imposed_ms)
{
    static const struct chore_type timer_chore = {.wake = wake};
    const struct time_record *record = &watch->record;
    int64_t used_ms = time_record_used_ms(record, reconciler->now_ms), next_ms = NEVER;
    const int64_t marks[] = {record->limit_ms - time_limit_notice_ms(record->limit_ms),
                             record->ends_ms, imposed_ms};

    chore_cancel(reconciler, &watch->timer);
    for (size_t i = 0; i < ARRAY_LEN(marks); i++)
        next_ms = marks[i] > used_ms ? LESSER(next_ms, marks[i]) : next_ms;
    if (record->running && next_ms != NEVER)
        chore_want_after(reconciler, &watch->timer, &timer_chore, next_ms - used_ms);
}

static void ring(struct reconciler *reconciler, struct dependency *dependency)
{
    stopwatch_touch(reconciler, CONTAINER_OF(dependency, struct stopwatch, owner_watch));
}

static void watch_owner(struct reconciler *reconciler, struct stopwatch *watch)
{
    const struct owner_entry *owner =
        watch->record.resume_with ? stopwatch_owner(reconciler, watch) : NULL;

    unwatch_owner(reconciler, watch);
    watch->owner_watch.ring = ring;
    if (owner)
        store_depend(reconciler, &watch->owner_watch, owner->object.kind, watch->namespace,
                     owner->object.name);
}

static void review(struct reconciler *reconciler, struct stopwatch *watch)
{
    struct time_record *record = &watch->record;
    bool has_record = record->at_ms != 0;

    stopwatch_count(reconciler, watch);

    struct limit limit = limit_of(reconciler, watch);

    /* An earlier version stored only that it had timed out. */
    if (!has_record && limit.ms && limit.ms <= watch->expired_ms) {
        record->limit_ms = record->used_ms = watch->expired_ms;
        record->source = limit.source;
        record->at_ms = reconciler->now_ms;
    }
    judge(reconciler, watch, limit);
    set_timer(reconciler, watch, limit.imposed_ms);

    struct allowance_left left = allowance_of(watch, limit.imposed_ms, reconciler->now_ms);

    if (memcmp(&left, &watch->told, sizeof(left)) != 0) {
        struct group *own = map_get(&reconciler->groups, watch->key);

        watch->told = left;
        LIST_EACH(group, &watch->groups, struct group, of_stopwatch)
            group_touch_members(reconciler, group);
        if (own)
            group_touch(reconciler, own);
    }
    stopwatch_advance(reconciler, watch);
    watch_owner(reconciler, watch);
}

bool limits_settle(struct reconciler *reconciler)
{
    struct stopwatch *watch;

    while ((watch = LIST_POP(&reconciler->limits.stale, struct stopwatch, stale))) {
        bool has_past = watch->record.at_ms || watch->expired_ms;

        if (has_past && is_elsewhere(watch)) {
            chore_cancel(reconciler, &watch->timer);
            chore_cancel(reconciler, &watch->write);
        } else if (watch->groups.count ||
                   (has_past && (watch->pod_group || watch->creation_sent))) {
            review(reconciler, watch);
        } else {
            stopwatch_free(reconciler, watch);
        }
        arena_release(&reconciler->scratch);
    }
    return reconciler->stale_groups.count;
}

void limits_release(struct reconciler *reconciler)
{
    VEC(struct stopwatch *) all = {0};

    MAP_EACH(watch, &reconciler->limits.stopwatches, struct stopwatch)
        VEC_PUSH(&all, watch);
    VEC_EACH(watch, &all)
        stopwatch_free(reconciler, *watch);
    VEC_RELEASE(&all);
    map_release(&reconciler->limits.stopwatches);
}

int64_t limits_verdict(const struct group *group)
{
    return group->stopwatch ? group->stopwatch->told.verdict : TIME_OUT_NONE;
}

int64_t limits_left_ms(const struct group *group, int64_t started_ms)
{
    if (!group || !group->stopwatch)
        return 0;

    const struct allowance_left *told = &group->stopwatch->told;

    return started_ms && told->until_ms ? GREATER(told->until_ms - started_ms, 1) : told->left_ms;
}

const char *limits_used_up(struct reconciler *reconciler, const struct group *group,
                           const char *as_written)
{
    const struct stopwatch *watch =
        group->stopwatch ? group->stopwatch : map_get(&reconciler->limits.stopwatches, group->key);
    struct arena *arena = &reconciler->scratch;

    if (!watch || !watch->expired_ms)
        return NULL;
    if (watch->record.source != LIMIT_OF_PROJECT &&
        text_duration(as_written, 0) == watch->expired_ms)
        return arena_printf(arena, "its workload has used up its time limit of %.64s", as_written);
    return arena_printf(arena, "its workload has used up %s",
                        time_limit_words(arena, watch->expired_ms, watch->record.source));
}
