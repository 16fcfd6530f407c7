/* session.h - what the commands that act on jobs share: a client, a place, and the choice of a pod.
 */
#pragma once

#include "cli/command.h"
#include "client/jobs.h"

#define POD_OPTIONS                                                                                \
    {0, "pod", "NAME", "which of its pods, by name or by a worker's rank"},                        \
    {                                                                                              \
        'c', "container", "NAME", "which container of that pod"                                    \
    }

struct session {
    const struct arguments *arguments;
    struct client *client;
    struct place place;
    struct arena arena; /* holds the place, and whatever else must outlast the client's answers */
    int64_t waited_ms;
};

/* Fills a session that has only its arguments. */
bool session_open(struct session *session, struct error *err);
void session_release(struct session *session);

/* Sleeps, for longer each time, and then finds the job anew. Earlier answers are forgotten. */
struct job *session_look_again(struct session *session, const char *name, struct error *err);
/* The same until a pod of the job has started, or none will. */
struct job *session_await_start(struct session *session, const char *name, struct error *err);

/* "allot VERB JOB", with the -p and -n that the user gave. */
const char *session_command(struct session *session, const char *verb, const char *job);
/* "it is Pending: why". */
const char *session_describe_state(struct session *session, const struct job *job);

struct container_choice {
    const struct doc *pod;
    const struct doc *container; /* its entry in the pod's spec */
};

/* A pod that has started, and that still runs if it `must_run`. Without a name it is the first of
 * those that run, or else the latest. Either name may be NULL. */
bool session_choose(struct session *session, const struct job *job, const char *pod_name,
                    const char *container_name, bool must_run, struct container_choice *choice,
                    struct error *err);

/* The exit status of a command that `act`s on each job that its words name, or on all with --all.
 * It goes on after a failure. */
int session_for_each_job(const struct arguments *arguments,
                         bool (*act)(struct session *session, const struct job *job,
                                     struct error *err),
                         struct error *err);

/* hand_over.c: each becomes kubectl, and so returns only on failure. */

bool hand_over_attach(struct session *session, const struct container_choice *choice,
                      struct error *err);
/* `ports` are [LOCAL:]REMOTE. */
bool hand_over_ports(struct session *session, const struct doc *pod, const struct doc *ports,
                     const char *address, struct error *err);
