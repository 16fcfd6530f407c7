#include "cli/display.h"
#include "control/log.h"
#include "format/table.h"

enum {
    JOB,
    PROJECT,
    DEPARTMENT,
    QUEUE
};

static const struct noun nouns[] = {
    [JOB] = {"job", "jobs workload", NAMES_OF_JOBS},
    [PROJECT] = {"project", "projects", NAMES_OF_PROJECTS},
    [DEPARTMENT] = {"department", "departments", NAMES_OF_DEPARTMENTS},
    [QUEUE] = {"queue", "queues", NAMES_OF_QUEUES},
    {0},
};

static const struct column job_fields[] = {
    {"Name", "{name}"},
    {"Namespace", "{namespace}"},
    {"Kind", "{kind}"},
    {"Project", "{project}"},
    {"ClusterQueue", "{clusterQueue}"},
    {"Type", "{type}"},
    {"Priority class", "{priorityClass}"},
    {"Status", "{status}"},
    {"Reason", "{reason}"},
    {"Why", "{message}"},
    {"Last preemption", "{lastPreemption}"},
    {"Age", "{age}"},
    {"Time run", "{timeRun}"},
    {"Time limit", "{timeLimit}"},
    {"Limit set by", "{timeLimitSetBy}"},
    {"GPUs", "{gpusAllocated} allocated, {gpusRequested|gpuMemoryRequested} requested"},
    {"Pods", "{podsRunning} running, {podsPending} pending"},
    {"Node", "{node}"},
    {"Image", "{image}"},
    {"User", "{user}"},
    {"Service URLs", "{services}"},
    {"Command line", "{commandLine}"},
    {0},
};

static const struct column pod_columns[] = {
    {"POD", "{name}"}, {"STATUS", "{status}"}, {"AGE", "{age}"}, {"NODE", "{node}"}, {0},
};

static const struct column event_columns[] = {
    {"SOURCE", "{kind}"},
    {"OBJECT", "{source}", true},
    {"TYPE", "{type}"},
    {"AGE", "{age}"},
    {"REASON", "{reason}"},
    {"MESSAGE", "{message}"},
    {0},
};

static const struct column queue_fields[] = {
    {"Name", "{name}"},
    {"Kind", "{kind}"},
    {"Parent", "{parent}"},
    {"Namespace", "{namespace}"},
    {"Status", "{status}"},
    {"Why", "{message}"},
    {"Deserved GPUs", "{gpu.quota}"},
    {"Max GPUs", "{gpu.limit}"},
    {"Allocated GPUs", "{gpu.allocated}"},
    {"Requested GPUs", "{gpu.requested}"},
    {"Fair share of GPUs", "{gpu.fairShare}"},
    {"Over-quota weight", "{weight}"},
    {"Allocated CPU", "{cpu.allocated}"},
    {"CPU quota", "{cpu.quota}"},
    {"CPU limit", "{cpu.limit}"},
    {"Allocated memory", "{memory.allocated}"},
    {"Memory quota", "{memory.quota}"},
    {"Memory limit", "{memory.limit}"},
    {"Work", "{running} running, {waiting} waiting"},
    {"Interactive time limit", "{timeLimits.interactive}"},
    {"Training time limit", "{timeLimits.training}"},
    {"Interactive node types", "{nodeTypes.interactive}"},
    {"Training node types", "{nodeTypes.training}"},
    {"Only for namespaces", "{onlyNamespaces}"},
    {"Highest priority", "{maxPriority}"},
    {0},
};

static const struct column child_columns[] = {
    {"NAME", "{name}"},
    {"KIND", "{kind}"},
    {"GPU QUOTA", "{gpu.quota}"},
    {"GPU LIMIT", "{gpu.limit}"},
    {"ALLOCATED GPUs", "{gpu.allocated}"},
    {0},
};

/* A lone word that is no noun is a job's name. */
static const struct noun *noun_of(const struct arguments *arguments, struct error *err)
{
    const struct noun *noun = command_find_noun(
        arguments->command, arguments->words.count ? arguments->words.items[0] : NULL, err);

    if (arguments->words.count != 1 || noun == &nouns[PROJECT])
        return noun;
    if (noun)
        error_write(err, false, "describe %s needs a name", noun->name);
    else
        *err->message = '\0';
    return noun ? NULL : &nouns[JOB];
}

static bool look_at_job(const struct arguments *arguments, struct client *client,
                        struct display *display, struct error *err)
{
    struct place place;
    const struct job *job = arguments_find_place(arguments, client, &place, err)
                                ? job_find(client, &place, VEC_LAST(&arguments->words), err)
                                : NULL;
    struct objects events;
    struct error gap;

    if (!job)
        return false;

    struct call services = {VERB_LIST, &service_kind, job->namespace};

    client_call_all(client, &services, 1);
    if (!job_events(client, job, &events, &gap))
        display->remark = arena_printf(&client->arena, "its events are left out: %s", gap.message);

    struct doc *record = job_record(&client->arena, job, services.object, wall_clock_ms());

    job_record_add_details(&client->arena, record, job, events, wall_clock_ms());
    display->data = record;
    display_add_fields(display, job_fields, record);
    display_add_section(display, "Pods", pod_columns, doc_get(record, "pods"));
    display_add_section(display, "Events", event_columns, doc_get(record, "events"));
    return true;
}

static void put_children(struct arena *arena, struct doc *record, const struct doc *original)
{
    int64_t depth = doc_int(original, "depth", 0);

    for (const struct doc *next = original->next; doc_int(next, "depth", 0) > depth;
         next = next->next) {
        if (doc_int(next, "depth", 0) == depth + 1)
            doc_append(doc_ensure_array(arena, record, "children"), NULL, doc_copy(arena, next));
    }
}

/* Anyone may look at a project, but only its members at its jobs. */
static void put_jobs(struct client *client, struct doc *record, struct display *display)
{
    const char *kind = doc_string(record, "kind");
    struct place place = {str_equal(kind, "Project") ? PLACE_NAMESPACE : PLACE_LOCAL_QUEUE,
                          doc_string(record, "namespace"), doc_string(record, "name")};
    struct error gap;
    struct doc *jobs = place.namespace ? display_jobs(client, &place, NULL, &gap) : NULL;

    if (jobs)
        doc_set(record, "jobs", jobs);
    else if (place.namespace)
        display->remark = arena_printf(&client->arena, "its jobs are left out: %s", gap.message);
}

/* Queues of different kinds may share a name. The kind that was asked for goes first. */
static const struct doc *find_queue(const struct doc *records, const struct noun *noun,
                                    const char *name, struct error *err)
{
    static const char *const kinds[] = {
        [PROJECT] = "Project", [DEPARTMENT] = "Department", [QUEUE] = "Queue"};
    struct suggestion suggestion = {name};
    const struct doc *found = NULL;

    DOC_EACH(record, records) {
        bool exact = str_equal(doc_string(record, "kind"), kinds[noun - nouns]);

        if (!exact && noun == &nouns[DEPARTMENT])
            continue;
        suggestion_offer(&suggestion, doc_string(record, "name"));
        if (str_equal(doc_string(record, "name"), name) && (!found || exact))
            found = record;
    }
    if (!found) {
        error_write(err, false, "there is no %s '%.64s'", noun->name, name);
        suggestion_add(&suggestion, err);
    }
    return found;
}

static const char *own_project(const struct arguments *arguments, struct client *client,
                               struct error *err)
{
    struct place place;

    if (!place_find(client, arguments_value(arguments, "project"),
                    arguments_value(arguments, "namespace"), &place, err))
        return NULL;
    if (!place.name)
        error_write(err, false, "name a project, or choose one with '%s config project NAME'",
                    arguments->program);
    return place.name;
}

static bool look(const struct arguments *arguments, struct client *client, struct display *display,
                 struct error *err)
{
    const struct noun *noun = noun_of(arguments, err);

    if (noun == &nouns[JOB])
        return look_at_job(arguments, client, display, err);

    const char *name = arguments->words.count > 1 ? VEC_LAST(&arguments->words)
                                                  : own_project(arguments, client, err);

    if (!name)
        return false;

    const struct doc *records =
        display_queues(arguments, client, SELECT_ALL_QUEUES, noun != &nouns[QUEUE], display, err);
    const struct doc *found = records ? find_queue(records, noun, name, err) : NULL;

    if (!found)
        return records && display->remark && noun == &nouns[QUEUE] &&
               error_set(err, "%s (%s)", err->message, display->remark);

    struct doc *record = doc_copy(&client->arena, found);

    display->remark = NULL;
    put_children(&client->arena, record, found);
    put_jobs(client, record, display);
    display->data = record;
    display_add_fields(display, queue_fields, record);
    if (doc_get(record, "remarks"))
        text_add(&display->text, "\nRemarks:\n");
    DOC_EACH(remark, doc_get(record, "remarks"))
        paragraph_write(&display->text, str_or(doc_string(remark, ""), ""), 2);
    display_add_section(display, "Below it", child_columns, doc_get(record, "children"));
    display_add_section(display, "Jobs", job_columns, doc_get(record, "jobs"));
    return true;
}

static int run(const struct arguments *arguments, struct error *err)
{
    return noun_of(arguments, err) ? display_run(arguments, look, err) : EXIT_USAGE;
}

static const struct option option_table[] = {OUTPUT_OPTION, WATCH_OPTION, {0}};

const struct command describe_command = {
    .name = "describe",
    .summary = "say all about one job, project, department or queue",
    .usage = "job|project|department|queue NAME [-o FORMAT] [--watch]",
    .description = "Of a job: why it waits, for whom it was preempted, how much of its time it has "
                   "used, and its pods and events. Of a project or queue: its quota, its use and "
                   "its rules.",
    .examples = "  allot describe job train-1\n"
                "  allot describe project vision\n",
    .options = option_table,
    .nouns = nouns,
    .most_words = 2,
    .run = run,
};
