#include "sim/explain/explain.h"
#include "base/duration.h"
#include "cli/display.h"
#include "client/snapshot.h"

struct asking {
    const struct arguments *arguments;
    struct arena arena;
    struct question question;
    struct manifests state, submitted;
    struct doc *answer;
    struct doc *written_cause; /* why the scheduler says that the job waits; or NULL */
};

static void asking_release(struct asking *asking)
{
    manifests_release(&asking->state);
    manifests_release(&asking->submitted);
    arena_release(&asking->arena);
}

static void put_written_job(struct client *client, const struct job *job, struct arena *arena,
                            struct doc *answer)
{
    struct objects events;
    struct error unused;

    doc_put_string(arena, answer, "kind", job->kind_name);
    doc_put_string(arena, answer, "namespace", job->namespace);
    doc_put_string(arena, answer, "name", job->name);
    doc_put_string(arena, answer, "status", job->state == JOB_PENDING ? "Waiting" : job->status);
    doc_put_string(arena, answer, "queue", job->queue);
    doc_put_int(arena, answer, "podsRunning", job->pods_running);
    doc_put_int(arena, answer, "podsWaiting", job->pods_pending);
    if (job->message) {
        doc_put_string(arena, doc_put_object(arena, answer, "cause"), "reason", job->reason);
        doc_put_string(arena, doc_get(answer, "cause"), "message", job->message);
    }
    OBJECTS_EACH(workload, job->workloads)
        explain_add_workload(arena, answer, workload);
    if (!job_events(client, job, &events, &unused))
        return;
    OBJECTS_EACH(event, events)
        explain_add_event(arena, answer, event);
}

static const char *bare_name(const char *name)
{
    return strchr(name, '/') ? strchr(name, '/') + 1 : name;
}

static const struct job *job_with_pod(struct client *client, const struct place *place,
                                      const char *name)
{
    struct jobs jobs = {0};
    struct error unused;

    if (!jobs_list(client, place, &jobs, &unused))
        return NULL;
    for (size_t i = 0; i < jobs.count; i++) {
        OBJECTS_EACH(pod, jobs.items[i].pods) {
            if (str_equal(object_name(pod), name))
                return &jobs.items[i];
        }
    }
    return NULL;
}

static bool put_written_queue(struct client *client, const struct question *question,
                              struct doc *answer)
{
    static const char *const paths[][2] = {{"kind", "kind"},
                                           {"namespace", "namespace"},
                                           {"name", "name"},
                                           {"parent", "parent"},
                                           {"gpu", "gpus"},
                                           {"message", "trouble"},
                                           {"waiting", "waitingCount"}};
    const char *name = bare_name(question->name), *gap;
    const struct doc *found = NULL;
    struct error unused;

    DOC_EACH(record, queue_records(client, SELECT_ALL_QUEUES, question->namespace, &gap, &unused)) {
        const char *kind = doc_string(record, "kind");

        if (str_equal(doc_string(record, "name"), name) &&
            (!found ||
             (name != question->name && strncasecmp(question->name, kind, strlen(kind)) == 0)))
            found = record;
    }
    for (size_t i = 0; i < ARRAY_LEN(paths); i++) {
        if (doc_get(found, paths[i][0]))
            doc_set(answer, paths[i][1], doc_copy(&client->arena, doc_get(found, paths[i][0])));
    }
    return found;
}

static bool put_written_absence(const struct question *question, struct arena *arena,
                                struct doc *answer)
{
    const char *name = bare_name(question->name);

    DOC_EACH(event, question->events) {
        if (str_equal(doc_string(event, "involvedObject.name"), name))
            explain_add_event(arena, answer, event);
    }
    doc_put_string(arena, answer, "kind", "Pod");
    doc_put_string(arena, answer, "namespace", question->namespace);
    doc_put_string(arena, answer, "name", name);
    doc_put_string(arena, answer, "status", "Gone");
    return doc_get(answer, "evictions");
}

/* For a user who may not read the whole cluster. */
static bool answer_from_what_is_written(struct asking *asking, struct client *client,
                                        const struct place *place, struct error *err)
{
    struct arena *arena = &client->arena;
    struct doc *answer = doc_new(arena, DOC_OBJECT, NULL);
    const char *name = asking->question.name, *refusal = arena_strdup(arena, err->message);
    const struct job *job = job_find(client, place, name, err);

    job = job ? job : job_with_pod(client, place, bare_name(name));
    if (job)
        put_written_job(client, job, arena, answer);
    else if (!put_written_queue(client, &asking->question, answer) &&
             !put_written_absence(&asking->question, arena, answer))
        return false;
    doc_put_string(arena, answer, "leftOut", refusal);
    asking->answer = doc_copy(&asking->arena, answer);
    *err->message = '\0';
    return true;
}

/* A rehearsal cannot see a reservation pod or a provisioner that never answers. */
static void note_written_cause(struct asking *asking, struct client *client,
                               const struct place *place)
{
    struct error unused;
    const char *name = asking->question.name;
    const struct job *job = name ? job_find(client, place, name, &unused) : NULL;
    struct doc *written = doc_new(&client->arena, DOC_OBJECT, NULL);

    if (job && job->state == JOB_PENDING)
        put_written_job(client, job, &client->arena, written);
    asking->written_cause = doc_copy(&asking->arena, doc_get(written, "cause"));
}

static bool read_cluster(struct asking *asking, struct error *err)
{
    const struct arguments *arguments = asking->arguments;
    struct question *question = &asking->question;
    AUTO(client) struct client *client = arguments_open_client(arguments, err);
    struct place place;

    if (!client || !arguments_find_place(arguments, client, &place, err))
        return false;
    question->live = true;
    question->namespace = arena_strdup(&asking->arena, place.namespace);

    struct call calls[] = {
        {VERB_LIST, &event_kind, place.namespace, .fields = "reason=Preempted"},
        {VERB_LIST, &event_kind, place.namespace, .fields = "reason=Evict"},
    };
    struct doc *events = doc_new(&asking->arena, DOC_ARRAY, NULL);

    client_call_all(client, calls, ARRAY_LEN(calls));
    for (size_t i = 0; i < ARRAY_LEN(calls); i++) {
        DOC_EACH(event, calls[i].object)
            doc_append(events, NULL, doc_copy(&asking->arena, event));
    }
    question->events = events;
    note_written_cause(asking, client, &place);

    const struct doc *documents =
        snapshot_take(client, arguments_system_namespace(arguments, client->kube), err);

    DOC_EACH(plural, doc_get(doc_first(documents), "unread"))
        print_remark(arguments, "%s are left out, since you may not list them", plural->text);
    if (documents)
        return manifests_add_documents(&asking->state, documents, "the cluster", place.namespace,
                                       err);
    if (!question->name)
        return error_wrap(err, "to rehearse new work allot must read the whole cluster");
    return answer_from_what_is_written(asking, client, &place, err);
}

static bool read_files(struct asking *asking, struct error *err)
{
    const char *project = arguments_value(asking->arguments, "project");
    const char *namespace = arguments_value(asking->arguments, "namespace");
    size_t cursor = 0;

    for (const char *path; (path = arguments_next(asking->arguments, "from", &cursor));) {
        if (!manifests_load(&asking->state, path, str_or(namespace, "default"), err))
            return false;
    }
    if (project && !manifests_origin(&asking->state, "Project", NULL, project))
        return error_set(err, "the files have no Project '%.64s'; -n names a namespace", project);
    asking->question.namespace =
        str_or(namespace, project ? arena_printf(&asking->arena, "runai-%s", project) : "default");
    return true;
}

static bool read_submitted(struct asking *asking, struct error *err)
{
    size_t cursor = 0;

    for (const char *path; (path = arguments_next(asking->arguments, "filename", &cursor));) {
        asking->question.submitted = &asking->submitted;
        if (!manifests_load(&asking->submitted, path, asking->question.namespace, err))
            return false;
    }
    return true;
}

static bool read_question(struct asking *asking, struct error *err)
{
    const struct arguments *arguments = asking->arguments;
    const char *at = arguments_value(arguments, "at");
    const char *const *words = arguments->words.items;
    struct question *question = &asking->question;

    *question = (struct question){.scheduler_names = arguments_value(arguments, "scheduler-names"),
                                  .at_ms = NEVER};
    if (!arguments->words.count == !arguments_has(arguments, "filename"))
        return error_set(err, "explain needs the name of a job, pod or queue, or else -f FILE");
    if (at && !arguments_has(arguments, "from"))
        return error_set(err, "--at needs --from, since a cluster can be asked only about now");
    if (arguments->words.count)
        question->name = arguments->words.count == 1
                             ? words[0]
                             : arena_printf(&asking->arena, "%s/%s", words[0], words[1]);
    return !at || duration_parse(at, &question->at_ms, err) || error_wrap(err, "--at");
}

static int run(const struct arguments *arguments, struct error *err)
{
    SCOPED(asking) struct asking asking = {arguments};
    SCOPED(text) struct text out = {0};
    const char *format = arguments_value(arguments, "output");

    if (!read_question(&asking, err))
        return EXIT_USAGE;
    if (!(arguments_has(arguments, "from") ? read_files : read_cluster)(&asking, err) ||
        !read_submitted(&asking, err))
        return EXIT_FAILURE;
    if (!asking.answer)
        asking.answer = explain_answer(&asking.arena, &asking.state, &asking.question, err);
    if (!asking.answer)
        return EXIT_FAILURE;
    if (asking.written_cause && str_equal(doc_string(asking.answer, "status"), "WouldStart"))
        doc_set(asking.answer, "cause", asking.written_cause);
    if (!str_equal(format, "table"))
        return print_document(asking.answer, format, err) ? EXIT_SUCCESS : EXIT_FAILURE;
    explain_write(&out, asking.answer);
    return print_text(&out, err) ? EXIT_SUCCESS : EXIT_FAILURE;
}

static const struct option option_table[] = {
    {'f', "filename", "FILE", "work that is not yet submitted; may be repeated",
     .names = NAMES_OF_FILES, .takes_more = true},
    {0, "from", "FILE", "take the state from manifests or a snapshot, not from the cluster",
     .names = NAMES_OF_FILES},
    {0, "at", "DURATION", "with --from: the moment to ask about (when the last object comes)"},
    {'o', "output", "FORMAT", "table, json or yaml", "table", .choices = "table json yaml"},
    SCHEDULER_NAMES_OPTION,
    SYSTEM_NAMESPACE_OPTION,
    {0},
};

const struct command explain_command = {
    .name = "explain",
    .summary = "say why work waits, and the smallest change that would start it",
    .usage = "NAME | KIND/NAME | -f FILE [--from FILE]... [-o FORMAT]",
    .description = "For a pod, a job or a queue: what stops it, who is ahead, when it is expected "
                   "to start, and for whom it was evicted. Each change that it suggests has been "
                   "tried on a copy of the cluster. With -f it answers before you submit.",
    .examples = "  allot explain train-1\n"
                "  allot explain queue/vision\n"
                "  allot explain -f job.yaml\n"
                "  allot explain too-wide --from examples/kueue.yaml\n",
    .options = option_table,
    .names = NAMES_OF_JOBS,
    .most_words = 2,
    .run = run,
};
