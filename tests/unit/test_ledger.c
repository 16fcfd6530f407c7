/* The records that the reconciler yields, and what the ledger makes of them. */
#include "base/duration.h"
#include "ledger/queries.h"
#include "world.h"

#include <semaphore.h>
#include <sys/stat.h>
#include <unistd.h>

/* The latest record of each pod. */
struct notes {
    struct world *world;
    struct map latest;
    VEC(struct run_batch) batches;
};

static void notes_release(struct notes *notes)
{
    VEC_EACH(batch, &notes->batches)
        run_batch_release(batch);
    VEC_RELEASE(&notes->batches);
    map_release(&notes->latest);
    world_free(notes->world);
}

static struct world *start(struct notes *notes, uint64_t seed)
{
    notes->world = world_new(seed);
    notes->world->records_runs = true;
    world_restart(notes->world);
    world_node(notes->world, "n", 64);
    return notes->world;
}

/* Returns how many records there were. */
static size_t take_notes(struct notes *notes)
{
    struct run_batch batch = {0};

    world_run(notes->world, SECOND_MS);
    reconciler_take_runs(notes->world->reconciler, false, &batch);
    VEC_EACH(record, &batch.records)
        map_put(&notes->latest, record->pod, record);
    VEC_PUSH(&notes->batches, batch);
    return batch.records.count;
}

static const struct run_record *noted(const struct notes *notes, const char *pod)
{
    const struct run_record *record = map_get(&notes->latest, pod);

    assert_non_null(record);
    return record;
}

TEST(the_quota_covers_the_oldest_runs)
{
    SCOPED(notes) struct notes notes = {0};
    struct world *world = start(&notes, 1);
    VEC(const char *) running = {0};
    int quota = 6;

    world_queue(world, "q", quota, -1);
    for (int step = 0; step < 150; step++) {
        int choice = world_random(world, 5);

        if (choice == 0) {
            quota = world_random(world, 16);
            world_queue(world, "q", quota, -1);
        } else if (running.count == 12 || (choice == 1 && running.count)) {
            size_t which = (size_t)world_random(world, (int)running.count);

            world_delete(world, "Pod", running.items[which]);
            memmove(running.items + which, running.items + which + 1,
                    (--running.count - which) * sizeof(*running.items));
        } else {
            VEC_PUSH(&running, arena_printf(&world->arena, "p%d", step));
            world_pod(world, VEC_LAST(&running), "q", 1 + world_random(world, 4));
        }
        take_notes(&notes);

        int64_t left = (int64_t)quota * RUN_GPU_UNIT;

        VEC_EACH(name, &running) {
            const struct run_record *record = noted(&notes, *name);
            int64_t covered = LESSER(left, record->gpus);

            assert_int_equal(record->borrowed, record->gpus - covered);
            left -= covered;
        }
    }
    assert_int_equal(take_notes(&notes), 0);
    VEC_RELEASE(&running);
}

TEST(work_that_cannot_be_preempted_is_covered_first)
{
    SCOPED(notes) struct notes notes = {0};
    struct world *world = start(&notes, 1);

    world_queue(world, "q", 2, -1);
    world_pod(world, "old", "q", 2);
    take_notes(&notes);
    world_pod(world, "firm", "q", 1);
    world_apply(world, "Pod", "firm", "metadata: {labels: {priorityClassName: build}}");
    take_notes(&notes);
    assert_int_equal(noted(&notes, "firm")->borrowed, 0);
    assert_int_equal(noted(&notes, "old")->borrowed, RUN_GPU_UNIT);
}

TEST(a_pod_keeps_its_queue_when_its_owner_goes_first)
{
    SCOPED(notes) struct notes notes = {0};
    struct world *world = start(&notes, 1);

    world_queue(world, "q", 2, -1);
    world_apply(world, "Job", "j", "metadata: {labels: {kai.scheduler/queue: q}}");
    world_apply(
        world, "Pod", "p",
        "{metadata: {ownerReferences: [{apiVersion: batch/v1, kind: Job, name: j, uid: '%s',"
        " controller: true}]}, spec: {schedulerName: allot,"
        " containers: [{resources: {limits: {nvidia.com/gpu: 1}}}]}}",
        doc_string(world_get(world, "Job", "j"), "metadata.uid"));
    take_notes(&notes);
    expect_text("its owner's", noted(&notes, "p")->queue, "q");

    const char *group = arena_printf(&world->arena, "pg-j-%s", noted(&notes, "p")->job);

    world_delete(world, "Job", "j");
    world_delete(world, "PodGroup", group);
    take_notes(&notes);
    expect_text("without it", noted(&notes, "p")->queue, "q");
    assert_int_equal(noted(&notes, "p")->borrowed, 0);
}

TEST(each_end_has_its_word)
{
    static const struct {
        const char *change, *outcome;
    } cases[] = {
        {"status: {phase: Succeeded}", "succeeded"},
        {"status: {phase: Failed}", "failed"},
        {"status: {phase: Failed, reason: DeadlineExceeded}", "timed-out"},
        {"status: {phase: Failed, conditions: [{type: DisruptionTarget, status: 'True'}]}",
         "evicted"},
        {NULL, "deleted"},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        SCOPED(notes) struct notes notes = {0};
        struct world *world = start(&notes, 1);

        world_queue(world, "q", 2, -1);
        world_pod(world, "p", "q", 1);
        take_notes(&notes);
        if (cases[i].change)
            world_apply(world, "Pod", "p", "%s", cases[i].change);
        else
            world_delete(world, "Pod", "p");
        assert_int_equal(take_notes(&notes), 1);
        expect_text(str_or(cases[i].change, "gone"), noted(&notes, "p")->outcome, cases[i].outcome);
        assert_true(noted(&notes, "p")->end_ms > noted(&notes, "p")->start_ms);
    }
}

/* A run of two GPUs between those hours; one that goes on has 0 for its end. */
struct stay {
    const char *uid, *job;
    int from, to;
    bool evicted;
};

static void add(struct ledger *ledger, bool census, struct stay stay)
{
    struct run_batch batch = {.census = census};
    const char *uid = arena_strdup(&batch.arena, stay.uid);

    VEC_PUSH(&batch.records,
             (struct run_record){uid, "ns", uid, stay.job, "", stay.job, "q", "Queue", "n", "",
                                 2 * (int64_t)RUN_GPU_UNIT, .ended = stay.to != 0,
                                 .start_ms = stay.from * HOUR_MS, .end_ms = stay.to * HOUR_MS,
                                 .at_ms = GREATER(stay.from, stay.to) * HOUR_MS,
                                 .outcome = stay.evicted ? "preempted" : NULL,
                                 .cause = stay.evicted ? "Preempted" : NULL});
    ledger_add_take(ledger, &batch);
}

struct reading {
    struct selection selection;
    struct ledger_answer answer;
    bool works;
    sem_t done;
};

static void reading_release(struct reading *reading)
{
    ledger_answer_release(&reading->answer);
}

static void read_all(const struct ledger_view *view, void *context)
{
    struct reading *reading = context;
    struct error err;

    reading->works = ledger_find_usage(view, &reading->selection, 0, &reading->answer, &err) &&
                     ledger_find_series(view, &reading->selection, 4, &reading->answer, &err) &&
                     ledger_find_jobs(view, &reading->selection, &reading->answer, &err) &&
                     ledger_find_gaps(view, reading->selection.period, &reading->answer, &err);
    sem_post(&reading->done);
}

static const struct ledger_answer *look(struct ledger *ledger, struct reading *reading,
                                        struct period period)
{
    reading_release(reading);
    *reading = (struct reading){{period}};
    sem_init(&reading->done, 0, 0);
    assert_true(ledger_ask(ledger, read_all, reading));
    sem_wait(&reading->done);
    return &reading->answer;
}

static const struct period always = {0, NEVER};

TEST(runs_are_cut_at_the_edges_and_counted_once)
{
    AUTO(ledger) struct ledger *ledger = ledger_new(&(struct ledger_options){0});
    SCOPED(reading) struct reading reading = {0};

    for (int repeat = 0; repeat < 2; repeat++) {
        add(ledger, true, (struct stay){"a", "j", 1, 0});
        add(ledger, false, (struct stay){"a", "j", 1, 5});
        add(ledger, false, (struct stay){"b", "k", 9, 20});
        add(ledger, false, (struct stay){"c", "l", 1, 2});
    }

    const struct ledger_answer *answer =
        look(ledger, &reading, (struct period){2 * HOUR_MS, 10 * HOUR_MS});
    const double means[] = {2, 1, 0, 1};

    assert_float_equal(answer->total.gpu_hours, 8, 1e-6);
    assert_int_equal(answer->total.runs, 2);
    for (size_t i = 0; i < ARRAY_LEN(means); i++)
        assert_float_equal(answer->series.items->gpus[i], means[i], 1e-6);
}

TEST(a_gang_that_was_preempted_and_resumed_is_one_job)
{
    AUTO(ledger) struct ledger *ledger = ledger_new(&(struct ledger_options){0});
    SCOPED(reading) struct reading reading = {0};

    add(ledger, true, (struct stay){"a", "j", 1, 3, true});
    add(ledger, false, (struct stay){"b", "j", 1, 3, true});
    add(ledger, false, (struct stay){"c", "j", 6, 9});
    add(ledger, false, (struct stay){"d", "j", 6, 9});

    const struct ledger_answer *answer = look(ledger, &reading, always);

    assert_int_equal(answer->jobs.count, 1);
    assert_int_equal(answer->jobs.items->pods, 2);
    assert_int_equal(answer->jobs.items->duration_ms, 5 * HOUR_MS);
}

TEST(memory_keeps_the_latest_runs_and_says_so)
{
    AUTO(ledger) struct ledger *ledger = ledger_new(&(struct ledger_options){.most_in_memory = 10});
    SCOPED(reading) struct reading reading = {0};

    add(ledger, true, (struct stay){"endless", "j", 1, 0});
    for (int hour = 1; hour <= 30; hour++) {
        AUTO_FREE char *uid = str_printf("u%d", hour);

        add(ledger, false, (struct stay){uid, "j", hour, hour + 1});
    }

    const struct ledger_answer *answer = look(ledger, &reading, always);

    assert_int_equal(answer->total.runs, 11);
    assert_int_equal(answer->gaps.count, 1);
    assert_int_equal(answer->gaps.items->period.to_ms, 21 * HOUR_MS);
}

static void remove_ledger(const char *folder)
{
    static const char *const names[] = {"ledger", "ledger-wal", "ledger-shm"};

    for (size_t i = 0; i < ARRAY_LEN(names); i++) {
        AUTO_FREE char *path = str_printf("%s/%s", folder, names[i]);

        unlink(path);
    }
    rmdir(folder);
}

TEST(what_cannot_wait_is_a_gap_and_a_census_mends_the_rest)
{
    char folder[] = "/tmp/allot-ledger-XXXXXX";

    assert_non_null(mkdtemp(folder));
    rmdir(folder);

    AUTO_FREE char *path = str_printf("%s/ledger", folder);
    struct ledger *ledger = ledger_new(&(struct ledger_options){path, .most_waiting = 2});
    SCOPED(reading) struct reading reading = {0};

    add(ledger, true, (struct stay){"ends unseen", "j", 1, 0});
    add(ledger, false, (struct stay){"waits", "j", 1, 2});
    add(ledger, false, (struct stay){"starts unseen", "j", 3, 0});
    look(ledger, &reading, always);
    assert_false(reading.works);
    assert_int_equal(ledger_status(ledger).dropped, 1);
    assert_false(ledger_wants_census(ledger));

    assert_int_equal(mkdir(folder, 0700), 0);
    assert_int_equal(look(ledger, &reading, always)->total.runs, 2);
    assert_true(ledger_wants_census(ledger));
    add(ledger, true, (struct stay){"starts unseen", "j", 3, 0});
    assert_int_equal(look(ledger, &reading, always)->total.runs, 3);
    assert_int_equal(reading.answer.gaps.count, 1);
    expect_within("its cause", reading.answer.gaps.items->reason, "cannot write the ledger");

    /* A file that is taken away is made anew. */
    unlink(path);
    assert_int_equal(look(ledger, &reading, always)->total.runs, 0);
    assert_true(reading.works && ledger_wants_census(ledger));
    ledger_free(ledger);
    remove_ledger(folder);
}

RUN_TESTS(cmocka_unit_test(the_quota_covers_the_oldest_runs),
          cmocka_unit_test(work_that_cannot_be_preempted_is_covered_first),
          cmocka_unit_test(a_pod_keeps_its_queue_when_its_owner_goes_first),
          cmocka_unit_test(each_end_has_its_word),
          cmocka_unit_test(runs_are_cut_at_the_edges_and_counted_once),
          cmocka_unit_test(a_gang_that_was_preempted_and_resumed_is_one_job),
          cmocka_unit_test(memory_keeps_the_latest_runs_and_says_so),
          cmocka_unit_test(what_cannot_wait_is_a_gap_and_a_census_mends_the_rest))
