/* What holds evictions back, whatever the right: the cap on their rate, and cascade depths. */
#include "engine/engine.h"

/* The sliding window of the cap holds the times of the last `cap` evictions, the oldest
 * at `next`. */
int64_t engine_next_eviction_ms(const struct engine *engine)
{
    size_t cap = (size_t)engine->policy.evictions_per_minute;

    return cap && engine->eviction_times.count >= cap
               ? engine->eviction_times.items[engine->next_eviction_time] + MINUTE_MS
               : 0;
}

int64_t engine_take_eviction_slot(struct engine *engine)
{
    size_t cap = (size_t)engine->policy.evictions_per_minute;
    int64_t at_ms = GREATER(engine->now_ms, engine_next_eviction_ms(engine));

    if (engine->eviction_times.count < cap) {
        VEC_PUSH(&engine->eviction_times, at_ms);
    } else if (cap) {
        engine->eviction_times.items[engine->next_eviction_time] = at_ms;
        engine->next_eviction_time = (engine->next_eviction_time + 1) % cap;
    }
    return at_ms;
}

static int by_time(const void *a, const void *b)
{
    return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

void engine_return_eviction_slots(struct engine *engine)
{
    /* Each slot in the future was taken a minute after the one that it replaced. */
    VEC_EACH(at_ms, &engine->eviction_times) {
        if (*at_ms > engine->now_ms)
            *at_ms -= (*at_ms - engine->now_ms + MINUTE_MS - 1) / MINUTE_MS * MINUTE_MS;
    }
    VEC_SORT(&engine->eviction_times, by_time);
    engine->next_eviction_time = 0;
}

struct cascade {
    uint64_t family;
    int depth;
};

int engine_cascade_depth(const struct engine *engine, const struct workload *workload)
{
    const struct cascade *cascade =
        map_get_bytes(&engine->cascades, &workload->terms.family, sizeof(uint64_t));

    return cascade ? cascade->depth : 0;
}

void engine_set_cascade_depth(struct engine *engine, const struct workload *workload, int depth)
{
    struct cascade *cascade =
        map_get_bytes(&engine->cascades, &workload->terms.family, sizeof(uint64_t));

    if (!cascade) {
        cascade = NEW(struct cascade);
        cascade->family = workload->terms.family;
        map_put_bytes(&engine->cascades, &cascade->family, sizeof(uint64_t), cascade);
    }
    cascade->depth = depth;
    engine->deepest_cascade = GREATER(engine->deepest_cascade, depth);
}

void engine_note_new_demand(struct engine *engine)
{
    MAP_EACH(cascade, &engine->cascades, struct cascade)
        free(cascade);
    map_release(&engine->cascades);
    engine->sweep_wanted = true;
}
