/* The life of a replayed job. It makes progress only while all its pods run. */
#include "sim/replay/player.h"

#define NAME_PREFIX "trace-job-"
#define TIMED_OUT "TimedOut"

const char *const replay_eviction_reasons[REPLAY_EVICTION_REASONS] = {
    "Reclaimed", "Preempted", "Recalled", "Consolidated", "BrokenGang", "Deleted", "Other"};

struct live_job {
    struct player *player;
    struct play *play;
    struct arena arena; /* of its Job, and of all that the Job owns */
    const char *namespace, *name;
    struct watcher watcher;
    int64_t running_pods;
    struct alarm end;
    struct link listed;
};

static const struct kind *job_kind(void)
{
    return kind_find("batch/v1", "Job");
}

/* NULL if it went with its namespace. */
static struct sim_object *owner_of(const struct live_job *live)
{
    return sim_find(live->player->sim, job_kind(), live->namespace, live->name);
}

static void enter(struct player *player, struct play *play, enum play_state state)
{
    int64_t now_ms = player->sim->now_ms;

    play->waited_ms += play->state == PLAY_WAITING ? now_ms - play->since_ms : 0;
    play->ran_ms += play->state == PLAY_RUNNING ? now_ms - play->since_ms : 0;
    tally_count(player, play, -1);
    play->state = state;
    play->since_ms = now_ms;
    tally_count(player, play, 1);
    if (state >= PLAY_FINISHED) {
        player->ended++;
        player->moved_ms = now_ms;
    }
}

static void live_job_free(struct live_job *live)
{
    live->play->live = NULL;
    list_remove(&live->listed);
    arena_release(&live->arena);
    free(live);
}

static void forget(__attribute__((unused)) struct sim *sim, struct alarm *alarm)
{
    live_job_free(CONTAINER_OF(alarm, struct live_job, end));
}

/* Removes its objects. Pods that are terminating keep their room, and their memory, to the last. */
static void retire(struct sim *sim, struct alarm *alarm)
{
    struct live_job *live = CONTAINER_OF(alarm, struct live_job, end);
    struct sim_object *owner = owner_of(live);
    int64_t gone_ms = sim->now_ms;

    if (live->play->state == PLAY_RUNNING)
        enter(live->player, live->play, PLAY_FINISHED);
    if (!owner)
        return;
    owner->watcher = NULL;
    LIST_EACH(part, &owner->owned, struct sim_object, sibling) {
        if (part->phase == SIM_TERMINATING)
            gone_ms = GREATER(gone_ms, part->timer.at_ms);
        else if (kind_id(part->kind) == KIND_POD)
            sim_remove(sim, part);
    }
    sim_remove(sim, owner);
    alarm_set(sim, &live->end, gone_ms, TURN_DELETE, forget);
}

static void arrive(struct sim *sim, struct alarm *alarm);

/* In one line, a job is shown to the scheduler only once the one before it has started. */
static bool may_submit(const struct player *player)
{
    return player->submitted < player->arrived &&
           (player->policy->arrangement != ARRANGE_ONE_LINE || !player->submitted ||
            player->plays[player->submitted - 1].state != PLAY_WAITING);
}

static void await_arrival(struct player *player)
{
    const struct trace *trace = player->trace;
    int64_t at_ms =
        player->arrived < trace->jobs.count ? trace->jobs.items[player->arrived].submit_ms : NEVER;

    alarm_set(player->sim, &player->arrival, may_submit(player) ? player->sim->now_ms : at_ms,
              TURN_CREATE, arrive);
}

static void end_early(struct player *player, struct play *play, enum play_state state)
{
    enter(player, play, state);
    if (play->live)
        alarm_set(player->sim, &play->live->end, player->sim->now_ms, TURN_END, retire);
    await_arrival(player);
}

void play_give_up(struct player *player, struct play *play)
{
    end_early(player, play, PLAY_STUCK);
}

static void interrupt(struct player *player, struct play *play, const char *reason)
{
    size_t kind = 0;

    play->lost_ms += (player->sim->now_ms - play->since_ms) % player->options->checkpoint_ms;
    play->evictions++;
    while (kind + 1 < REPLAY_EVICTION_REASONS && !str_equal(reason, replay_eviction_reasons[kind]))
        kind++;
    player->result->evictions_by_reason[kind]++;
    enter(player, play, PLAY_WAITING);
    alarm_set(player->sim, &play->live->end, NEVER, TURN_END, NULL);
}

static void follow_pod(struct watcher *watcher, const struct sim_object *pod, bool running)
{
    struct live_job *live = CONTAINER_OF(watcher, struct live_job, watcher);
    struct player *player = live->player;
    struct play *play = live->play;
    const struct trace_job *job = play_job(player, play);

    live->running_pods += running ? 1 : -1;
    if (play->state == PLAY_WAITING && live->running_pods == job->pods) {
        enter(player, play, PLAY_RUNNING);
        alarm_set(player->sim, &live->end,
                  player->sim->now_ms + job->run_ms - (play->ran_ms - play->lost_ms), TURN_END,
                  retire);
        await_arrival(player);
    } else if (play->state == PLAY_RUNNING &&
               (str_equal(pod->evicted_as, TIMED_OUT) || pod->owner->stopped)) {
        end_early(player, play, PLAY_TIMED_OUT);
    } else if (play->state == PLAY_RUNNING) {
        interrupt(player, play, str_or(pod->evicted_as, "Deleted"));
    }
}

static void submit(struct player *player, struct play *play)
{
    struct sim *sim = player->sim;
    struct live_job *live = NEW(struct live_job);
    const struct trace_job *job = play_job(player, play);

    *live = (struct live_job){player, play, .watcher = {follow_pod}};
    live->namespace = str_or(job->namespace, "default");
    live->name = arena_printf(&live->arena, NAME_PREFIX "%td", play - player->plays);
    play->live = live;
    list_add(&player->live_jobs, &live->listed);

    const struct doc *doc = sim_admit_in(sim, &live->arena, job_kind(), live->namespace,
                                         stage_job(player, &live->arena, job), NULL);
    struct sim_object *owner =
        sim_create_in(sim, &live->arena, job_kind(), live->namespace, live->name, doc);

    owner->watcher = &live->watcher;
    sim_publish(sim, owner);
    controller_start(sim, owner);
}

static void arrive(struct sim *sim, struct alarm *alarm)
{
    struct player *player = CONTAINER_OF(alarm, struct player, arrival);
    const struct trace *trace = player->trace;

    while (player->arrived < trace->jobs.count &&
           trace->jobs.items[player->arrived].submit_ms <= sim->now_ms) {
        enter(player, &player->plays[player->arrived++], PLAY_WAITING);
        player->moved_ms = sim->now_ms;
    }
    while (may_submit(player))
        submit(player, &player->plays[player->submitted++]);
    await_arrival(player);
}

void plays_start(struct player *player)
{
    await_arrival(player);
}

struct play *play_named(const struct player *player, const char *name)
{
    int64_t index;

    if (!str_starts(name, NAME_PREFIX) || !str_to_int64(name + strlen(NAME_PREFIX), &index))
        return NULL;
    return index >= 0 && (size_t)index < player->submitted ? &player->plays[index] : NULL;
}

const char *play_explain(struct player *player, struct arena *arena, const struct play *play)
{
    struct shards *shards = player->sim->shards;
    const struct sim_object *owner = play->live ? owner_of(play->live) : NULL;
    size_t count;

    if (!owner)
        return "it was deleted";
    LIST_EACH(part, &owner->owned, struct sim_object, sibling) {
        if (kind_id(part->kind) == KIND_POD && part->phase == SIM_PENDING)
            return str_or(shards_view_pod(shards, arena, part->namespace, part->name).message, "");
    }

    const struct admission_view *admissions = shards_view_admissions(shards, arena, &count);

    for (size_t i = 0; i < count; i++) {
        if (str_equal(admissions[i].title, owner->name))
            return str_or(admissions[i].message, "");
    }
    return "it has no pods";
}

void plays_stop(struct player *player)
{
    for (struct play *play = player->plays; play < player->plays + player->arrived; play++) {
        if (play->state < PLAY_FINISHED)
            enter(player, play, play->state);
    }
}

void plays_release(struct player *player)
{
    LIST_EACH(live, &player->live_jobs, struct live_job, listed)
        live_job_free(live);
}
