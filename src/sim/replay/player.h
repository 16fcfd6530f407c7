/* player.h - a replay under way, for its own files. */
#pragma once

#include "sim/replay/replay.h"
#include "sim/world.h"

enum play_state {
    PLAY_TO_COME,
    PLAY_WAITING,
    PLAY_RUNNING,
    PLAY_FINISHED,
    PLAY_TIMED_OUT,
    PLAY_STUCK /* it can never start */
};

/* What becomes of one job. */
struct play {
    enum play_state state;
    uint32_t evictions;
    int64_t since_ms; /* in that state */
    int64_t waited_ms, ran_ms, lost_ms;
    struct live_job *live; /* while it has objects */
};

/* A queue of the trace. GPUs are in the engine's unit, and their sums over time in milliseconds. */
struct tenant {
    const char *label, *value; /* that send a job there */
    struct allowance allowance;
    int64_t running, waiting;
    double fair; /* its share at present */
    double fair_sum, owed_sum, kept_sum;
    struct link active; /* while it runs or waits for GPUs */
};

struct player {
    struct sim *sim;
    const struct trace *trace;
    const struct replay_policy *policy;
    const struct replay_options *options;
    struct replay_result *result;
    struct play *plays;     /* one for each job */
    struct tenant *tenants; /* one for each queue */

    size_t arrived, submitted, ended;
    struct alarm arrival;
    int64_t moved_ms; /* when a job last came or ended */
    struct list live_jobs;
    struct map classes; /* that jobs have named */
    bool has_new_class;

    /* The sums of tally.c, up to `tallied_ms`. */
    int64_t tallied_ms, capacity, running, waiting;
    struct list active_tenants;
    double capacity_sum, used_sum, arrival_capacity_sum, arrival_used_sum;
};

/* stage.c: the cluster that the jobs come to. */

/* Runs the first instant, and makes the nodes, settings and queues that the policy needs. */
bool stage_set(struct player *player, struct error *err);
/* The Job, with whatever else it needs made first. */
struct doc *stage_job(struct player *player, struct arena *arena, const struct trace_job *job);

/* play.c: the life of each job. */

void plays_start(struct player *player);
/* For a job that waits and can never start. */
void play_give_up(struct player *player, struct play *play);
/* The job of that Job, or NULL. */
struct play *play_named(const struct player *player, const char *name);
/* Why a job that waits does so. */
const char *play_explain(struct player *player, struct arena *arena, const struct play *play);
/* Counts what is under way up to now. */
void plays_stop(struct player *player);
/* After the simulation has been freed. */
void plays_release(struct player *player);

static inline const struct trace_job *play_job(const struct player *player, const struct play *play)
{
    return &player->trace->jobs.items[play - player->plays];
}

/* tally.c: sums over time. */

/* Adds the time up to now, during which nothing changed. */
void tally_advance(struct player *player);
/* Counts a job in (1) or out (-1) of its state. */
void tally_count(struct player *player, const struct play *play, int sign);

/* results.c */

void results_fill(const struct player *player);
