/* Hours and counts, in groups. */
#include "base/duration.h"
#include "ledger/stretches.h"

const char *const usage_key_names[USAGE_KEY_COUNT] = {"queue", "namespace", "user",
                                                      "model", "workload",  "outcome"};

/* Ids or hashes, repeats and all. */
struct sightings {
    VEC(uint64_t) seen;
};

struct tally {
    struct usage_row row;
    struct sightings runs, jobs, evictions;
};

static void sight(struct sightings *sightings, uint64_t id)
{
    if (!sightings->seen.count || VEC_LAST(&sightings->seen) != id)
        VEC_PUSH(&sightings->seen, id);
}

static int compare_ids(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* Releases them. */
static int64_t count_distinct(struct sightings *sightings)
{
    int64_t count = 0;

    VEC_SORT(&sightings->seen, compare_ids);
    VEC_EACH(id, &sightings->seen)
        count += id == sightings->seen.items || id[0] != id[-1];
    VEC_RELEASE(&sightings->seen);
    return count;
}

static void tally_add(struct tally *tally, const struct stretch *stretch, struct period period)
{
    double hours = (double)(stretch->until_ms - stretch->since_ms) / HOUR_MS;

    tally->row.gpu_hours += hours * (double)stretch->run.gpus / RUN_GPU_UNIT;
    tally->row.borrowed_gpu_hours += hours * (double)stretch->run.borrowed / RUN_GPU_UNIT;
    tally->row.cpu_hours += hours * (double)stretch->run.millicores / 1000;
    sight(&tally->runs, (uint64_t)stretch->id);
    sight(&tally->jobs, hash_string(0, stretch->run.job));
    if (stretch->evicted_ms && stretch->evicted_ms >= period.from_ms &&
        stretch->evicted_ms < period.to_ms)
        sight(&tally->evictions, (uint64_t)stretch->id);
}

static struct usage_row tally_finish(struct tally *tally)
{
    tally->row.runs = count_distinct(&tally->runs);
    tally->row.jobs = count_distinct(&tally->jobs);
    tally->row.evictions = count_distinct(&tally->evictions);
    return tally->row;
}

/* The queue's kind and then each key, with a NUL after each. */
static void spell_group(struct text *out, const struct run_record *run, unsigned keys)
{
    const char *values[USAGE_KEY_COUNT] = {run->queue, run->namespace, run->user,
                                           run->model, run->workload,  run->outcome};

    text_truncate(out, 0);
    text_add(out, keys >> USAGE_QUEUE & 1 ? run->queue_kind : "");
    text_add_char(out, '\0');
    for (int key = 0; key < USAGE_KEY_COUNT; key++) {
        text_add(out, keys >> key & 1 ? values[key] : "");
        text_add_char(out, '\0');
    }
}

static struct tally *tally_for(struct arena *arena, struct map *tallies, const struct text *group)
{
    struct tally *tally = map_get_bytes(tallies, group->bytes, group->length);

    if (tally)
        return tally;

    const char *next = memcpy(arena_alloc(arena, group->length), group->bytes, group->length);

    tally = ARENA_NEW(arena, struct tally, 1);
    map_put_bytes(tallies, next, group->length, tally);
    tally->row.queue_kind = next;
    for (int key = 0; key < USAGE_KEY_COUNT; key++) {
        next += strlen(next) + 1;
        tally->row.keys[key] = next;
    }
    return tally;
}

static int compare_rows(const void *a_row, const void *b_row)
{
    const struct usage_row *a = a_row, *b = b_row;
    int order = COMPARE(b->gpu_hours, a->gpu_hours);

    for (int key = 0; !order && key < USAGE_KEY_COUNT; key++)
        order = strcmp(a->keys[key], b->keys[key]);
    return order ? order : strcmp(a->queue_kind, b->queue_kind);
}

bool ledger_find_usage(const struct ledger_view *view, const struct selection *selection,
                       unsigned keys, struct ledger_answer *answer, struct error *err)
{
    SCOPED(map) struct map tallies = {0};
    SCOPED(text) struct text group = {0};
    sqlite3_stmt *rows = stretches_open(view, selection);
    struct tally all = {0};
    struct stretch stretch;
    bool room = true;

    while (room && stretches_next(view, rows, &stretch)) {
        spell_group(&group, &stretch.run, keys);
        tally_add(tally_for(&answer->arena, &tallies, &group), &stretch, selection->period);
        tally_add(&all, &stretch, selection->period);
        room = stretches_check_room(rows, tallies.count, err);
    }
    answer->total = tally_finish(&all);
    MAP_EACH(tally, &tallies, struct tally)
        VEC_PUSH(&answer->rows, tally_finish(tally));
    VEC_SORT(&answer->rows, compare_rows);
    return room && view_check(view, err);
}
