#include "cli/session.h"
#include "client/creation.h"

static bool delete_job(struct session *session, const struct job *job, struct error *err)
{
    struct call call = creation_undo(&session->client->arena, job->kind, job->namespace, job->name,
                                     doc_string(job->object, "metadata.uid"));

    if (!job->kind)
        return error_set(err,
                         "job '%s' is a %s, a kind that allot does not know; delete it with "
                         "kubectl",
                         job->name, job->kind_name);
    if (client_call(session->client, &call, err))
        return print_line(err, "job '%s' deleted", job->name);
    return call.status == 404 &&
           print_line(err, "job '%s' was deleted already, and its pods are leaving", job->name);
}

static int run(const struct arguments *arguments, struct error *err)
{
    return session_for_each_job(arguments, delete_job, err);
}

const struct command delete_command = {
    .name = "delete",
    .summary = "stop jobs and remove them",
    .usage = "[job] NAME... | --all",
    .description =
        "Removes each job with its pods and their logs, and with the Services, tokens and "
        "new claims that submit made for it. Claims that existed before stay.",
    .examples = "  allot delete train-1 train-2\n"
                "  allot delete --all -p vision\n",
    .options =
        (const struct option[]){{'A', "all", NULL, "every job of the project, whoever's"}, {0}},
    .names = NAMES_OF_JOBS,
    .most_words = ANY_NUMBER,
    .run = run,
};
