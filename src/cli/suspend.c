/* suspend, and its opposite. */
#include "base/duration.h"
#include "cli/session.h"
#include "dialect/kinds/pause.h"

#include <time.h>

/* With --all, jobs to which the command does not apply are no failure. */
static bool decline(const struct session *session, const struct job *job, const char *why,
                    struct error *err)
{
    if (arguments_has(session->arguments, "all"))
        return print_line(err, "job '%s' is left as it is: %s", job->name, why);
    return error_set(err, "cannot %s job '%s': %s", session->arguments->command->name, job->name,
                     why);
}

static bool patch(struct session *session, const struct kind *kind, const struct doc *object,
                  struct doc *change, struct error *err)
{
    struct arena *arena = &session->client->arena;

    /* So that it cannot land on a later object of that name. */
    doc_put_string(arena, doc_put_object(arena, change, "metadata"), "uid",
                   doc_string(object, "metadata.uid"));
    return client_call(session->client,
                       &(struct call){VERB_PATCH, kind, object_namespace(object),
                                      object_name(object), .body = change},
                       err);
}

static bool report(const struct job *job, bool suspend, bool changed, struct error *err)
{
    bool only_the_next =
        str_equal(job->kind_name, "CronJob") || str_equal(job->kind_name, "Workflow");

    if (!changed)
        return print_line(err, "job '%s' is %s", job->name,
                          suspend ? "suspended already" : "not suspended");
    return print_line(err, "job '%s' %s%s", job->name, suspend ? "suspended" : "resumed",
                      suspend && only_the_next ? "; it starts nothing new, but what runs goes on"
                                               : "");
}

/* The job's own suspend flag belongs to its queue, which would set it back. */
static bool switch_workloads(struct session *session, const struct job *job, bool suspend,
                             struct error *err)
{
    struct arena *arena = &session->client->arena;
    bool changed = false;

    if (!job->workloads.count) {
        struct call call = {VERB_LIST, kind_at(KIND_WORKLOAD), job->namespace};

        return client_call(session->client, &call, err) &&
               decline(session, job, "no scheduler has put it in its queue yet", err);
    }
    OBJECTS_EACH(workload, job->workloads) {
        struct doc *change = doc_new(arena, DOC_OBJECT, NULL);

        if (doc_bool(workload, "spec.active", true) != suspend)
            continue;
        doc_put_bool(arena, doc_put_object(arena, change, "spec"), "active", !suspend);
        if (!patch(session, kind_at(KIND_WORKLOAD), workload, change, err))
            return false;
        changed = true;
    }
    return report(job, suspend, changed, err);
}

static bool is_switched_by_workloads(const struct job *job, bool suspend)
{
    const struct admission_rule *rule = kind_admission(job->kind);

    if (!job->by_kueue)
        return false;
    /* An admitted pod would be deleted. */
    if (kind_id(job->kind) == KIND_POD)
        return !suspend || doc_first(doc_at(job->object, "spec.schedulingGates"));
    return rule && !rule->gates_pods;
}

static bool switch_job(struct session *session, const struct job *job, bool suspend,
                       struct error *err)
{
    struct arena *arena = &session->client->arena;

    if (job->state == JOB_TIMED_OUT)
        return decline(session, job, "it timed out, which is final; delete it and submit it again",
                       err);
    if (job->state >= JOB_SUCCEEDED)
        return decline(session, job, arena_printf(arena, "it has ended as %s", job->status), err);
    if (!job->kind)
        return decline(session, job,
                       arena_printf(arena, "allot does not know its kind, %s", job->kind_name),
                       err);
    if (!job->object) {
        struct call call = {VERB_LIST, job->kind, job->namespace};

        return client_call(session->client, &call, err) &&
               decline(session, job, "it is deleted, and its pods are leaving", err);
    }
    if (is_switched_by_workloads(job, suspend))
        return switch_workloads(session, job, suspend, err);

    struct doc *change =
        pause_write(arena, job->kind, job->object, suspend, time(NULL) * SECOND_MS);
    bool changes = pause_is_on(job->kind, job->object) != suspend;

    if (!change)
        return decline(session, job,
                       arena_printf(arena,
                                    "this %s cannot be stopped and started again, only deleted",
                                    job->kind_name),
                       err);
    return (!changes || patch(session, job->kind, job->object, change, err)) &&
           report(job, suspend, changes, err);
}

static bool suspend_job(struct session *session, const struct job *job, struct error *err)
{
    return switch_job(session, job, true, err);
}

static bool resume_job(struct session *session, const struct job *job, struct error *err)
{
    return switch_job(session, job, false, err);
}

static int run_suspend(const struct arguments *arguments, struct error *err)
{
    return session_for_each_job(arguments, suspend_job, err);
}

static int run_resume(const struct arguments *arguments, struct error *err)
{
    return session_for_each_job(arguments, resume_job, err);
}

static const struct option option_table[] = {
    {'A', "all", NULL, "every job of the project, whoever's"},
    {0},
};

const struct command suspend_command = {
    .name = "suspend",
    .summary = "stop jobs and free their GPUs, until they are resumed",
    .usage = "NAME... | --all",
    .description = "Stops the pods of each job and keeps the job. What they have not saved to a "
                   "volume is lost, and so are their logs.",
    .examples = "  allot suspend train-1\n",
    .options = option_table,
    .names = NAMES_OF_JOBS,
    .most_words = ANY_NUMBER,
    .run = run_suspend,
};

const struct command resume_command = {
    .name = "resume",
    .summary = "put suspended jobs back in their queue",
    .usage = "NAME... | --all",
    .description = "Each job waits for its turn again, and then runs its command from the start. A "
                   "preempted job needs no resume, and one that timed out cannot have one.",
    .examples = "  allot resume train-1\n",
    .options = option_table,
    .names = NAMES_OF_JOBS,
    .most_words = ANY_NUMBER,
    .run = run_resume,
};
