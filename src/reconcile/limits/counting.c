/* How long work has run: the length of the union of its pods' runs. */
#include "base/timestamp.h"
#include "reconcile/limits/stopwatch.h"

struct stretch {
    int64_t from_ms, to_ms;
};

static bool lingers(const struct managed_pod *pod)
{
    return pod->group->imposed_limit_ms && pod->times.deletion_grace_ms > LONGEST_GRACE_MS;
}

void stopwatch_sort_pod(struct stopwatch *watch, struct managed_pod *pod)
{
    if (pod->node && (!pod->meta.deleting || lingers(pod))) {
        list_add(&watch->running, &pod->timed);
    } else if (pod->phase == PHASE_LIVE && !pod->meta.deleting) {
        /* A new pod shows that its owner is at work again. */
        watch->stop_sent &= pod->timed.list == &watch->waiting;
        list_add(&watch->waiting, &pod->timed);
    } else if (pod->times.started_ms && pod->times.stopped_ms) {
        list_add(&watch->ended, &pod->timed);
    } else {
        list_remove(&pod->timed);
    }
}

/* For a run that ended while the scheduler was down. Pods that are still there say when they
 * stopped. One that is gone had stopped by the time that its replacement was made, or when its
 * owner was suspended. */
static int64_t unseen_end_ms(const struct reconciler *reconciler, const struct stopwatch *watch)
{
    const struct owner_entry *owner = stopwatch_owner(reconciler, watch);
    int64_t since_ms = watch->record.at_ms, last_start_ms = since_ms - SECOND_MS;
    int64_t end_ms = 0, replaced_ms = NEVER;
    bool has_first_pod = false;

    LIST_EACH(pod, &watch->ended, struct managed_pod, timed) {
        if (pod->times.stopped_ms <= since_ms - SECOND_MS)
            continue;
        end_ms = GREATER(end_ms, pod->times.stopped_ms);
        last_start_ms = GREATER(last_start_ms, pod->times.started_ms);
        has_first_pod |= pod->times.started_ms <= since_ms;
    }
    if (has_first_pod)
        return end_ms;
    LIST_EACH(pod, &watch->waiting, struct managed_pod, timed) {
        if (pod->meta.age / MS_NS > last_start_ms)
            replaced_ms = LESSER(replaced_ms, pod->meta.age / MS_NS);
    }
    if (owner && owner->off_switch.suspended_ms > last_start_ms)
        replaced_ms = LESSER(replaced_ms, owner->off_switch.suspended_ms);
    if (replaced_ms != NEVER)
        return GREATER(end_ms, replaced_ms);
    return end_ms ? end_ms : reconciler->now_ms;
}

static int by_start(const void *a, const void *b)
{
    return COMPARE(((const struct stretch *)a)->from_ms, ((const struct stretch *)b)->from_ms);
}

/* Adds the runs that began since it last stopped. */
static void count_new_runs(struct stopwatch *watch, int64_t now_ms)
{
    struct time_record *record = &watch->record;
    VEC(struct stretch) stretches = {0};

    LIST_EACH(pod, &watch->ended, struct managed_pod, timed) {
        if (pod->times.started_ms >= record->at_ms)
            VEC_PUSH(&stretches, {pod->times.started_ms, LESSER(pod->times.stopped_ms, now_ms)});
    }
    /* The API server rounds a start down to the second. */
    LIST_EACH(pod, &watch->running, struct managed_pod, timed) {
        int64_t started_ms = pod->times.started_ms;

        VEC_PUSH(&stretches,
                 {!started_ms || now_ms - started_ms < SECOND_MS ? now_ms : started_ms, NEVER});
    }
    VEC_SORT(&stretches, by_start);
    VEC_EACH(stretch, &stretches) {
        int64_t from_ms = GREATER(stretch->from_ms, record->at_ms);

        if (stretch->to_ms == NEVER) {
            record->at_ms = from_ms;
            record->running = true;
            break;
        }
        if (stretch->to_ms > from_ms) {
            record->used_ms += stretch->to_ms - from_ms;
            record->at_ms = stretch->to_ms;
        }
    }
    VEC_RELEASE(&stretches);
}

void stopwatch_count(const struct reconciler *reconciler, struct stopwatch *watch)
{
    struct time_record *record = &watch->record;
    int64_t now_ms = reconciler->now_ms;

    record->at_ms = LESSER(record->at_ms, now_ms);
    if (!record->running) {
        count_new_runs(watch, now_ms);
    } else if (!watch->running.count) {
        int64_t end_ms = watch->restored ? unseen_end_ms(reconciler, watch) : now_ms;

        end_ms = GREATER(record->at_ms, LESSER(end_ms, now_ms));
        record->used_ms = time_record_used_ms(record, end_ms);
        record->at_ms = end_ms;
        record->running = false;
    }
    watch->restored = false;
    while (watch->ended.count)
        list_pop_link(&watch->ended);
}
