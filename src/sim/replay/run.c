/* A replay from its first instant to its last. */
#include "dialect/kai/names.h"
#include "sim/replay/player.h"

/* Jobs that start over may evict each other for ever. A run stops when none has come or ended for
 * this much longer than the longest of them takes. */
#define PATIENCE_MS (30 * DAY_MS)

enum {
    INSTANTS_BETWEEN_NEWS = 64,
    MOST_JOBS_NAMED = 5
};

struct course {
    struct player player;
    int64_t patience_ms;
    size_t judged;       /* how many jobs have been looked at as the first in line */
    struct map runnable; /* the sizes that were found to fit the cluster */
    size_t settled;      /* how many of the first jobs are known to have ended */
    size_t jobs_given_up;
};

static void warn_of(struct player *player, const struct play *play, const char *message)
{
    const struct trace_job *job = play_job(player, play);
    struct arena *arena = &player->result->arena;

    findings_add(&player->result->warnings,
                 (struct finding){SEVERITY_WARNING, "job", NULL, str_or(job->name, "unnamed"),
                                  message, arena_printf(arena, "%s:%u", job->file, job->line)});
}

static void give_up(struct course *course, struct play *play)
{
    SCOPED(arena) struct arena arena = {0};

    if (course->jobs_given_up++ < MOST_JOBS_NAMED)
        warn_of(&course->player, play,
                arena_printf(&arena, "it can never start: %s",
                             play_explain(&course->player, &arena, play)));
    play_give_up(&course->player, play);
}

/* Passes on what is amiss with jobs that can start all the same, such as an unknown class. */
static void audit_new_classes(struct player *player)
{
    SCOPED(findings) struct findings findings = {0};
    const char *last = NULL;

    player->has_new_class = false;
    shards_audit_work(player->sim->shards, &findings);
    findings_sort(&findings);
    VEC_EACH(finding, &findings.list) {
        const struct play *play = play_named(player, finding->name);
        bool told = str_equal(last, finding->message);

        VEC_EACH(warning, &player->result->warnings.list)
            told |= str_equal(warning->message, finding->message);
        if (play && !told && !finding->of_size && finding->severity != SEVERITY_NOTE)
            warn_of(player, play, last = finding->message);
    }
}

static bool is_too_large(struct player *player, const struct play *play)
{
    SCOPED(findings) struct findings findings = {0};

    shards_audit_work(player->sim->shards, &findings);
    VEC_EACH(finding, &findings.list) {
        if (finding->of_size && play_named(player, finding->name) == play)
            return true;
    }
    return false;
}

/* A job that the cluster could not hold even if it were empty must not stop the line. */
static bool clear_head_of_line(struct course *course)
{
    struct player *player = &course->player;

    if (player->policy->arrangement != ARRANGE_ONE_LINE || course->judged == player->submitted)
        return false;
    course->judged = player->submitted;

    struct play *head = &player->plays[player->submitted - 1];
    const struct trace_job *job = play_job(player, head);
    AUTO_FREE char *size = str_printf("%lld %lld %lld %lld %s", (long long)job->pods,
                                      (long long)job->gpus, (long long)job->millicores,
                                      (long long)job->memory_bytes, str_or(job->model, ""));

    if (head->state != PLAY_WAITING || map_get(&course->runnable, size))
        return false;
    if (trace_job_gpus(job) > player->capacity || is_too_large(player, head)) {
        give_up(course, head);
        return true;
    }
    map_put(&course->runnable, arena_strdup(&player->sim->arena, size), course);
    return false;
}

/* For when nothing more can happen. Returns whether there were any. */
static bool give_up_waiting(struct course *course)
{
    struct player *player = &course->player;
    size_t before = course->jobs_given_up;

    for (; course->settled < player->submitted; course->settled++) {
        if (player->plays[course->settled].state == PLAY_WAITING)
            give_up(course, &player->plays[course->settled]);
    }
    return course->jobs_given_up > before;
}

static bool run_instant(struct course *course, struct error *err)
{
    struct player *player = &course->player;
    struct sim *sim = player->sim;

    do {
        sim->pods_made = 0;
        if (!sim_run_instant(sim, sim->now_ms, err))
            return false;
        sim->events.count = sim->notices.count = 0;
    } while (clear_head_of_line(course));
    if (player->has_new_class)
        audit_new_classes(player);
    return true;
}

static int64_t last_instant_ms(const struct course *course)
{
    const struct player *player = &course->player;
    bool all_came = player->arrived == player->trace->jobs.count;

    if (player->options->until_ms != NEVER)
        return player->options->until_ms;
    return all_came ? LESSER(player->moved_ms + course->patience_ms, DURATION_MAX_MS)
                    : DURATION_MAX_MS;
}

static void warn_of_stall(struct player *player)
{
    findings_add(&player->result->warnings,
                 (struct finding){SEVERITY_WARNING, "policy", NULL, player->policy->name,
                                  "its run was cut short, since jobs had ceased to finish; evicted "
                                  "jobs start over unless --checkpoint is given"});
}

static bool play_all(struct course *course, struct error *err)
{
    struct player *player = &course->player;
    const struct replay_options *options = player->options;
    struct sim *sim = player->sim;
    size_t jobs = player->trace->jobs.count;

    plays_start(player);
    for (size_t instant = 0; run_instant(course, err); instant++) {
        int64_t next_ms = sim_next_instant_ms(sim), last_ms = last_instant_ms(course);

        if (options->progress && instant % INSTANTS_BETWEEN_NEWS == 0)
            options->progress(options->context, player->ended, jobs, sim->now_ms);
        if (player->ended == jobs)
            return true;
        if (next_ms == NEVER) {
            if (!give_up_waiting(course))
                return true;
            continue;
        }
        sim->now_ms = LESSER(next_ms, last_ms);
        tally_advance(player);
        if (next_ms > last_ms && options->until_ms == NEVER)
            warn_of_stall(player);
        if (next_ms > last_ms)
            return true;
    }
    return false;
}

bool replay_run(const struct trace *trace, struct manifests *manifests,
                const struct replay_policy *policy, const struct replay_options *options,
                struct replay_result *result, struct error *err)
{
    struct sim *sim = sim_new(
        manifests, &(struct sim_options){DEFAULT_SCHEDULER_NAMES, NEVER, .check = options->check});
    AUTO_FREE struct play *plays = xcalloc(trace->jobs.count, sizeof(*plays));
    AUTO_FREE struct tenant *tenants = xcalloc(trace->queues.count, sizeof(*tenants));
    struct course course = {{sim, trace, policy, options, result, plays, tenants}};

    result->policy = policy;
    result->start_ms = trace->jobs.items[0].submit_ms;
    result->step_ms = SECOND_MS;
    VEC_EACH(job, &trace->jobs)
        course.patience_ms = GREATER(course.patience_ms, job->run_ms + PATIENCE_MS);

    bool ok = stage_set(&course.player, err) && play_all(&course, err);

    if (ok) {
        plays_stop(&course.player);
        results_fill(&course.player);
        VEC_EACH(warning, &sim->warnings.list)
            findings_add(&result->warnings, *warning);
    }
    sim_free(sim);
    plays_release(&course.player);
    map_release(&course.player.classes);
    map_release(&course.runnable);
    return ok;
}
