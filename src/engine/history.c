#include "engine/history.h"

#include "engine/engine.h"
#include "engine/order.h"
#include "engine/share.h"

#include <math.h>

enum {
    MOST_SPANS = 200,
    TICKS_IN_SHORTEST_WINDOW = 288
};
#define LONGEST_TICK_MS (5 * MINUTE_MS)

static bool same_rates(const struct span *a, const struct span *b)
{
    METER_EACH(meter) {
        if (a->above[meter] != b->above[meter] || a->unused[meter] != b->unused[meter])
            return false;
    }
    return true;
}

/* Makes one span of the two neighbours that take the least time together. No use is lost. */
static void merge_shortest(struct history *history)
{
    struct span *spans = history->spans.items, *first = spans;

    for (struct span *span = spans; span + 1 < spans + history->spans.count; span++) {
        if (span[1].to_ms - span->from_ms < first[1].to_ms - first->from_ms)
            first = span;
    }

    double whole_ms = (double)(first[1].to_ms - first->from_ms);
    double parts[] = {(double)(first->to_ms - first->from_ms) / whole_ms,
                      (double)(first[1].to_ms - first[1].from_ms) / whole_ms};

    METER_EACH(meter) {
        first->above[meter] = parts[0] * first->above[meter] + parts[1] * first[1].above[meter];
        first->unused[meter] = parts[0] * first->unused[meter] + parts[1] * first[1].unused[meter];
    }
    first->to_ms = first[1].to_ms;
    history->spans.count--;
    memmove(first + 1, first + 2,
            (size_t)(spans + history->spans.count - first - 1) * sizeof(*spans));
}

static void append(struct history *history, const struct span *span)
{
    if (history->spans.count && VEC_LAST(&history->spans).to_ms == span->from_ms &&
        same_rates(&VEC_LAST(&history->spans), span))
        VEC_LAST(&history->spans).to_ms = span->to_ms;
    else
        VEC_PUSH(&history->spans, *span);
    while (history->spans.count > MOST_SPANS)
        merge_shortest(history);
}

void history_note(struct engine *engine, struct queue *queue)
{
    struct history *history = &queue->history;
    struct span *open = &history->open;

    if (!engine->history_kept_ms || !queue->parent)
        return;
    open->to_ms = engine->now_ms;
    if (open->from_ms && open->from_ms < open->to_ms)
        append(history, open);
    /* A clock that was set back must not have a time counted twice. */
    *open = (struct span){.from_ms = GREATER(engine->now_ms, open->from_ms)};
    METER_EACH(meter) {
        int64_t quota = queue->spec.allowances[meter].quota;
        double over = (double)(queue->usage.meters[meter].allocated - quota);

        if (quota != AMOUNT_UNLIMITED && !queue->fault) {
            open->above[meter] = fmax(over, 0);
            open->unused[meter] = fmax(-over, 0);
        }
    }
}

void history_restore(struct engine *engine, struct queue *queue, const struct span *spans,
                     size_t count)
{
    queue->history.spans.count = 0;
    for (size_t i = 0; i < count && spans[i].from_ms < engine->now_ms; i++) {
        VEC_PUSH(&queue->history.spans, spans[i]);
        VEC_LAST(&queue->history.spans).to_ms = LESSER(spans[i].to_ms, engine->now_ms);
    }
}

static int64_t cron_period_ms(const struct cron *cron, int64_t now_ms)
{
    int64_t next_ms = cron_next(cron, now_ms);

    return next_ms == NEVER ? NEVER : cron_next(cron, next_ms) - next_ms;
}

void history_configure(struct engine *engine)
{
    const struct history_policy *policy = &engine->policy.history;
    int64_t longest_ms = policy->enabled ? policy->window_ms : 0;
    int64_t shortest_ms = policy->enabled ? policy->window_ms : NEVER;

    engine->has_creditors = false;
    for (size_t i = engine->forest.count; i-- > 0;) {
        struct queue *queue = engine->forest.items[i];
        int64_t own_ms = queue->fault ? 0 : queue->spec.credit_window_ms, window_ms = own_ms;

        VEC_EACH(child, &queue->children)
            window_ms = own_ms ? own_ms : GREATER(window_ms, (*child)->history.credit_window_ms);
        queue->history.credit_window_ms = window_ms;
        memset(queue->favoured, 0, sizeof(queue->favoured));
        engine->has_creditors |= own_ms > 0;
        longest_ms = GREATER(longest_ms, own_ms);
        shortest_ms = own_ms ? LESSER(shortest_ms, own_ms) : shortest_ms;
    }
    /* A cron window is as long as the time between its matches. */
    if (policy->enabled && policy->type == WINDOW_CRON)
        shortest_ms = LESSER(shortest_ms, cron_period_ms(&policy->cron, engine->now_ms));
    engine->history_kept_ms = longest_ms;

    engine->tick_ms =
        GREATER(LESSER(shortest_ms / TICKS_IN_SHORTEST_WINDOW, LONGEST_TICK_MS), SECOND_MS);
    engine->tick_at_ms = engine->now_ms;
}

static int64_t last_match(const struct cron *cron, int64_t now_ms)
{
    for (int64_t back_ms = MINUTE_MS; back_ms < LESSER(now_ms, DAY_MS * 800); back_ms *= 2) {
        int64_t match_ms = cron_next(cron, now_ms - back_ms), later_ms;

        if (match_ms > now_ms)
            continue;
        while ((later_ms = cron_next(cron, match_ms)) <= now_ms)
            match_ms = later_ms;
        return match_ms;
    }
    return 0;
}

static int64_t window_start(const struct history_policy *policy, int64_t now_ms)
{
    int64_t size_ms = policy->window_ms;

    if (policy->type == WINDOW_TUMBLING)
        return now_ms - ((now_ms - policy->tumbling_start_ms) % size_ms + size_ms) % size_ms;
    return policy->type == WINDOW_CRON ? last_match(&policy->cron, now_ms) : now_ms - size_ms;
}

/* The integral of the weight from one time to another. */
static double weighted_ms(const struct engine *engine, int64_t from_ms, int64_t to_ms)
{
    double half_life_ms = (double)engine->policy.history.half_life_ms;

    if (from_ms >= to_ms)
        return 0;
    if (half_life_ms <= 0)
        return (double)(to_ms - from_ms);
    return half_life_ms / log(2) *
           (exp2((double)(to_ms - engine->now_ms) / half_life_ms) -
            exp2((double)(from_ms - engine->now_ms) / half_life_ms));
}

static void forget_before(struct history *history, int64_t from_ms)
{
    size_t old = 0;

    while (old < history->spans.count && history->spans.items[old].to_ms <= from_ms)
        old++;
    history->spans.count -= (uint32_t)old;
    if (old)
        memmove(history->spans.items, history->spans.items + old,
                history->spans.count * sizeof(struct span));
}

static void weigh(const struct engine *engine, struct queue *queue, int64_t start_ms)
{
    struct history *history = &queue->history;
    int64_t credit_start_ms = engine->now_ms - history->credit_window_ms;

    METER_EACH(meter) {
        double credit = 0;

        history->past[meter] = 0;
        VEC_EACH(span, &history->spans) {
            int64_t credited_ms = span->to_ms - GREATER(span->from_ms, credit_start_ms);

            history->past[meter] +=
                span->above[meter] *
                weighted_ms(engine, GREATER(span->from_ms, start_ms), span->to_ms);
            credit += (span->unused[meter] - span->above[meter]) * (double)GREATER(credited_ms, 0);
        }
        history->has_credit[meter] =
            credit >= 1 || queue->spec.allowances[meter].quota == AMOUNT_UNLIMITED;
    }
}

void history_settle(struct engine *engine)
{
    const struct history_policy *policy = &engine->policy.history;

    if (engine->now_ms < engine->tick_at_ms)
        return;

    int64_t start_ms = policy->enabled ? window_start(policy, engine->now_ms) : engine->now_ms;
    int64_t recorded_from_ms = engine->now_ms;

    VEC_EACH(entry, &engine->forest) {
        struct history *history = &(*entry)->history;

        history_note(engine, *entry);
        if (engine->history_kept_ms)
            forget_before(history, LESSER(start_ms, engine->now_ms - engine->history_kept_ms));
        else
            history->open = (struct span){0};
        if (history->spans.count)
            recorded_from_ms = LESSER(recorded_from_ms, history->spans.items[0].from_ms);
        weigh(engine, *entry, start_ms);
    }

    double recorded_ms = weighted_ms(engine, GREATER(recorded_from_ms, start_ms), engine->now_ms);

    VEC_EACH(entry, &engine->forest) {
        struct history *history = &(*entry)->history;

        METER_EACH(meter) {
            double possible = recorded_ms * (double)engine->pool[meter];

            history->past_part[meter] = possible > 0 ? history->past[meter] / possible : 0;
        }
        share_touch(engine, *entry);
        order_touch(engine, *entry);
    }
    engine->tick_at_ms = engine->history_kept_ms
                             ? engine->now_ms - engine->now_ms % engine->tick_ms + engine->tick_ms
                             : NEVER;
    engine->ticks++;
    engine_note_new_demand(engine);
}
