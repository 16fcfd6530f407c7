/* usage: fail-writes FILE FAULT
 *
 * Simulates the manifests once for each write of the scheduler, which meets that fault; and first
 * with none. Each run ends with a restart. Prints what happens as lines of JSON:
 *
 *     [SECONDS, KIND, GONE, OBJECT]     an object changed
 *     [SECONDS, UID]                    that pod is evicted; its change follows
 *     {"write": 3, "fault": "...", "afterRestart": 0, "error": ""}     a run ended */
#include "base/duration.h"
#include "format/json.h"
#include "sim/sim.h"

#include <stdio.h>

#define RUN_MS (20 * MINUTE_MS)

static const struct trouble {
    const char *name;
    struct sim_fault fault;
    int repeats; /* for writes of the same type to the same object */
} troubles[] = {
    {"none"},
    {"409", {.fails = true, .status = 409}},
    {"429", {.fails = true, .status = 429}},
    {"500", {.fails = true, .status = 500}},
    {"500-again", {.fails = true, .status = 500}, .repeats = 5},
    {"lost", {.fails = true}},
    {"answer-lost", {.fails = true, .happens = true}},
    {"done-but-500", {.fails = true, .status = 500, .happens = true}},
    {"crash", {.crashes = true}},
};

struct trial {
    struct sim_tap tap;
    const struct trouble *trouble;
    int64_t writes, doomed_write;
    int repeats_left;
    char *doomed;       /* in words */
    struct arena arena; /* of `shown` */
    struct map shown;
    const char *evicted; /* the UID of the pod that the latest Eviction named */
};

static struct sim_fault fault_of(struct trial *trial, const struct intent *intent)
{
    /* The API server turns away the repeat of a warning. */
    if (intent->warning)
        return (struct sim_fault){0};

    AUTO_FREE char *what = str_printf("intent %d for %s %s", (int)intent->type,
                                      intent->subject.kind, intent->subject.name);

    if (++trial->writes == trial->doomed_write)
        trial->doomed = STEAL(what);
    else if (!str_equal(what, trial->doomed) || trial->repeats_left-- <= 0)
        return (struct sim_fault){0};
    return trial->trouble->fault;
}

static struct sim_fault interfere(struct sim_tap *tap, const struct intent *intent)
{
    struct trial *trial = CONTAINER_OF(tap, struct trial, tap);
    struct sim_fault fault = fault_of(trial, intent);

    if (intent->type == INTENT_EVICT && (!fault.fails || fault.happens))
        trial->evicted = arena_strdup(&trial->arena, intent->subject.uid);
    return fault;
}

static void see(struct sim_tap *tap, int64_t time_ms, const struct kind *kind,
                const struct doc *object, bool removed)
{
    struct trial *trial = CONTAINER_OF(tap, struct trial, tap);
    const char *uid = doc_string(object, "metadata.uid");
    SCOPED(text) struct text json = {0};

    if (str_equal(uid, trial->evicted))
        printf("[%.3f,\"%s\"]\n", (double)time_ms / SECOND_MS, STEAL(trial->evicted));
    json_write(&json, object);
    /* A restart shows everything again. */
    if (!removed && str_equal(map_get(&trial->shown, uid), json.bytes))
        return;
    map_put(&trial->shown, arena_strdup(&trial->arena, uid),
            arena_strdup(&trial->arena, json.bytes));
    printf("[%.3f,\"%s\",%s,%s]\n", (double)time_ms / SECOND_MS, kind->name,
           removed ? "true" : "false", json.bytes);
}

/* Returns how many writes there were. */
static int64_t play(const struct manifests *given, const struct trouble *trouble, int64_t write)
{
    struct trial trial = {
        {interfere, see}, trouble, .doomed_write = write, .repeats_left = trouble->repeats};
    SCOPED(manifests) struct manifests manifests = {0};
    SCOPED(text) struct text problem = {0};
    struct error err = {0};

    manifests_copy(&manifests, given);

    struct sim *sim = sim_new(&manifests, &(struct sim_options){.scheduler_names = "allot",
                                                                .until_ms = RUN_MS,
                                                                .check = true,
                                                                .tap = &trial.tap});
    bool sound = sim_run(sim, &err);
    int64_t writes = trial.writes;

    if (sound) {
        trial.doomed_write = trial.repeats_left = 0;
        sim_restart(sim);
        sound = sim_run_on(sim, RUN_MS, &err);
    }
    json_write_string(&problem, sound ? "" : err.message);
    printf("{\"write\":%lld,\"fault\":\"%s\",\"afterRestart\":%lld,\"error\":%s}\n",
           (long long)write, str_or(trial.doomed, ""), (long long)(trial.writes - writes),
           problem.bytes);
    sim_free(sim);
    free(trial.doomed);
    map_release(&trial.shown);
    arena_release(&trial.arena);
    return writes;
}

int main(int argc, char **argv)
{
    SCOPED(manifests) struct manifests manifests = {0};
    const struct trouble *trouble = NULL;
    struct error err = {"usage: fail-writes FILE FAULT"};

    for (size_t i = 0; argc == 3 && i < ARRAY_LEN(troubles); i++)
        trouble = str_equal(troubles[i].name, argv[2]) ? &troubles[i] : trouble;
    if (!trouble || !manifests_load(&manifests, argv[1], "default", &err)) {
        fprintf(stderr, "%s\n", err.message);
        return EXIT_FAILURE;
    }

    int64_t writes = play(&manifests, trouble, 0);

    for (int64_t write = 1; write <= writes && trouble != troubles; write++)
        play(&manifests, trouble, write);
    return EXIT_SUCCESS;
}
