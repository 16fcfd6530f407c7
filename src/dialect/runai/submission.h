/* submission.h - what a researcher asks `submit` for, turned into manifests.
 *
 * Values are as typed, and NULL where the flag was not given. Errors name the flag. */
#pragma once

#include "base/error.h"
#include "format/doc.h"

#define USER_ANNOTATION "user"
#define COMMAND_LINE_ANNOTATION "runai-cli-command"
/* On all that one submission makes, pods included: the job's name. */
#define SUBMITTED_LABEL "allot.scheduler/job"
#define NOTEBOOK_TOKEN_VARIABLE "JUPYTER_TOKEN"
#define NOTEBOOK_IMAGE "jupyter/scipy-notebook"

struct strings {
    const char *const *items;
    size_t count;
};

enum destination {
    TO_PROJECT,
    TO_QUEUE,
    TO_LOCAL_QUEUE
};

struct submission {
    const char *name, *namespace;
    enum destination destination;
    const char *queue; /* NULL: whichever the namespace leads to */
    const char *scheduler_name;

    const char *image, *pull_policy, *working_dir;
    bool replaces_entrypoint; /* with `arguments`, where there is no `command` */
    const char *command;      /* a whole command line */
    struct strings arguments, environment;
    bool keeps_stdin, has_terminal;

    bool interactive, preemptible, inference, notebook;
    const char *priority, *time_limit;

    const char *gpus, *gpu_portion, *gpu_memory;
    const char *cpu, *cpu_limit, *memory, *memory_limit;
    const char *node_type;

    struct strings host_paths, claims, existing_claims;
    bool large_shm, host_ipc, host_network;
    bool runs_as_user;
    int64_t user_id, group_id;

    struct strings ports;
    const char *service_type;

    const char *workers, *replicas, *parallelism, *completions, *backoff_limit, *ttl;

    const char *user;
    struct strings typed; /* the whole command, for the record */
    const char *token;    /* of a notebook */
    /* Random letters for the names of Secrets and claims, which may outlast an earlier job of the
     * same name for a while. */
    const char *salt;
};

struct submitted_port {
    int64_t outside, inside;
    const char *path; /* under an Ingress; else NULL */
};

struct manifest_set {
    /* The Job or Deployment, and then what is to be deleted with it. */
    struct doc *objects;
    const char *service_type; /* portforward, clusterip, nodeport, loadbalancer, ingress or NULL */
    const char *service_name; /* of the Service for the ports, or NULL */
    struct submitted_port *ports;
    size_t port_count;
};

/* The result borrows from the submission. */
bool submission_write(struct arena *arena, const struct submission *submission,
                      struct manifest_set *set, struct error *err);
