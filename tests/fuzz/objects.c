/* Manifests of every kind, with their selectors, settings and stored annotations: as they come from
 * a watch, where nothing has checked them, and as the simulator plays them. */
#include "cluster.h"

#include "dialect/kinds/pause.h"
#include "dialect/redact.h"
#include "format/documents.h"
#include "reconcile/metrics/metrics.h"
#include "reconcile/overview.h"
#include "reconcile/shards/handover.h"
#include "sim/sim.h"

enum {
    MOST_SIMULATED_PODS = 64
};

static void settle_and_check(struct shards *shards, int64_t now_ms)
{
    struct error err;

    fuzz_settle(shards, now_ms);
    if (!shards_check(shards, &err))
        fuzz_fail(err.message, __FILE__, __LINE__);
}

static void look(struct shards *shards)
{
    void (*const views[])(struct shards *, struct text *) = {overview_cluster, overview_queues,
                                                             overview_nodes, overview_waiting};
    SCOPED(findings) struct findings findings = {0};
    SCOPED(scrape) struct scrape scrape = {0};
    SCOPED(run_batch) struct run_batch runs = {0};

    for (size_t i = 0; i < ARRAY_LEN(views); i++) {
        SCOPED(text) struct text json = {0};

        views[i](shards, &json);
        fuzz_require_json(&json);
    }
    metrics_scrape(shards, &scrape);
    shards_take_runs(shards, true, &runs);
    shards_audit_configuration(shards, &findings);
    shards_audit_work(shards, &findings);
    review_context_free(shards_take_review_context(shards));
}

static void watch(struct arena *arena, struct doc *objects)
{
    AUTO(shards) struct shards *shards = fuzz_shards_new();

    DOC_EACH(object, objects) {
        const struct kind *kind = fuzz_store(arena, object);

        if (!kind)
            continue;
        shards_put(shards, kind, object);
        redact(arena, kind, object);
        if (kind->workload)
            pause_write(arena, kind, object, !pause_is_on(kind, object), FUZZ_NOW_MS);
    }
    DOC_EACH(object, shards_regroup(shards) ? objects : NULL) {
        const struct kind *kind = fuzz_store(arena, object);

        if (kind)
            shards_put(shards, kind, object);
    }
    settle_and_check(shards, FUZZ_NOW_MS);
    settle_and_check(shards, FUZZ_NOW_MS + HOUR_MS);
    look(shards);
    DOC_EACH(object, objects) {
        const struct kind *kind = fuzz_store(arena, object);

        if (kind)
            shards_remove(shards, kind, object);
    }
    settle_and_check(shards, FUZZ_NOW_MS + 2 * HOUR_MS);
}

static void simulate(const struct doc *objects)
{
    SCOPED(manifests) struct manifests manifests = {0};
    SCOPED(text) struct text json = {0}, table = {0};
    struct error err;

    if (!manifests_add_documents(&manifests, objects, "input", "default", &err) ||
        manifests.pods > MOST_SIMULATED_PODS)
        return;

    AUTO(sim)
    struct sim *sim =
        sim_new(&manifests, &(struct sim_options){"allot,kai-scheduler", .until_ms = 10 * MINUTE_MS,
                                                  .check = true});

    if (!sim_run(sim, &err)) {
        if (strstr(err.message, "a fault in allot"))
            fuzz_fail(err.message, __FILE__, __LINE__);
        return;
    }
    sim_write_json(&json, sim);
    fuzz_require_json(&json);
    sim_write_table(&table, sim);
}

void fuzz_one(const char *bytes, size_t length)
{
    SCOPED(arena) struct arena arena = {0};
    struct error err;
    struct doc *objects = documents_parse(&arena, "input", bytes, length, &err);

    if (!objects)
        return;
    handover_note_read(arena_strndup(&arena, bytes, length));
    simulate(objects);
    watch(&arena, objects);
}
