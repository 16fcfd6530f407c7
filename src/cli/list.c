#include "cli/display.h"
#include "control/log.h"

enum {
    JOBS,
    PROJECTS,
    DEPARTMENTS,
    QUEUES,
    NODES
};

static const struct noun nouns[] = {
    [JOBS] = {"jobs", "job workloads workload", NAMES_OF_JOBS},
    [PROJECTS] = {"projects", "project", NAMES_OF_PROJECTS},
    [DEPARTMENTS] = {"departments", "department", NAMES_OF_DEPARTMENTS},
    [QUEUES] = {"queues", "queue", NAMES_OF_QUEUES},
    [NODES] = {"nodes", "node", NAMES_OF_NODES},
    {0},
};

const struct column job_columns[] = {
    {"NAME", "{name}"},
    {"STATUS", "{status}"},
    {"AGE", "{age}"},
    {"NODE", "{node}"},
    {"IMAGE", "{image}"},
    {"TYPE", "{type}"},
    {"PROJECT", "{project}"},
    {"USER", "{user}"},
    {"GPUs Allocated (Requested)", "{gpusAllocated} ({gpusRequested|gpuMemoryRequested})"},
    {"PODs Running (Pending)", "{podsRunning} ({podsPending})"},
    {"SERVICE URL(S)", "{services}"},
    {"NAMESPACE", "{namespace}", true},
    {"KIND", "{kind}", true},
    {"WHY", "{message}", true},
    {0},
};

static const struct column project_columns[] = {
    {"PROJECT", "{name}"},
    {"DEPARTMENT", "{parent}"},
    {"DESERVED GPUs", "{gpu.quota}"},
    {"MAX GPUs", "{gpu.limit}"},
    {"ALLOCATED GPUs", "{gpu.allocated}"},
    {"INT LIMIT", "{timeLimits.interactive}"},
    {"TRAIN LIMIT", "{timeLimits.training}"},
    {"INT AFFINITY", "{nodeTypes.interactive}"},
    {"TRAIN AFFINITY", "{nodeTypes.training}"},
    {"NAMESPACE", "{namespace}", true},
    {"FAIR SHARE", "{gpu.fairShare}", true},
    {"WEIGHT", "{weight}", true},
    {"STATUS", "{status}", true},
    {0},
};

static const struct column department_columns[] = {
    {"DEPARTMENT", "{name}"},
    {"DESERVED GPUs", "{gpu.quota}"},
    {"MAX GPUs", "{gpu.limit}"},
    {"ALLOCATED GPUs", "{gpu.allocated}"},
    {"FAIR SHARE", "{gpu.fairShare}"},
    {"STATUS", "{status}"},
    {"WEIGHT", "{weight}", true},
    {"INT LIMIT", "{timeLimits.interactive}", true},
    {"TRAIN LIMIT", "{timeLimits.training}", true},
    {0},
};

static const struct column queue_columns[] = {
    {"NAME", "{name}", .indents = true},
    {"KIND", "{kind}"},
    {"PARENT", "{parent}"},
    {"STATUS", "{status}"},
    {"GPU QUOTA", "{gpu.quota}"},
    {"GPU LIMIT", "{gpu.limit}"},
    {"ALLOCATED GPUs", "{gpu.allocated}"},
    {"RUNNING", "{running}"},
    {"WAITING", "{waiting}"},
    {"NAMESPACE", "{namespace}", true},
    {"WEIGHT", "{weight}", true},
    {"CPU QUOTA", "{cpu.quota}", true},
    {"MEMORY QUOTA", "{memory.quota}", true},
    {"WHY", "{message}", true},
    {0},
};

static const struct column node_columns[] = {
    {"NAME", "{name}"},
    {"STATUS", "{status}"},
    {"TYPE", "{type}"},
    {"GPUs", "{gpu.capacity}"},
    {"FREE GPUs", "{gpu.free}"},
    {"CPUs", "{cpu.capacity}"},
    {"MEMORY", "{memory.capacity}"},
    {"GPU MODEL", "{gpuModel}", true},
    {"GPU MEMORY", "{gpuMemory}", true},
    {0},
};

struct doc *display_jobs(struct client *client, const struct place *place, const char *type,
                         struct error *err)
{
    struct call services = {VERB_LIST, &service_kind, place->namespace};
    struct doc *records = doc_new(&client->arena, DOC_ARRAY, NULL);
    struct jobs jobs;

    if (!jobs_list(client, place, &jobs, err))
        return NULL;
    client_call_all(client, &services, jobs.count > 0);
    for (const struct job *job = jobs.items; job < jobs.items + jobs.count; job++) {
        if (!type || str_equal(type, work_class_name(job->work_class)))
            doc_append(records, NULL,
                       job_record(&client->arena, job, services.object, wall_clock_ms()));
    }
    return records;
}

struct doc *display_queues(const struct arguments *arguments, struct client *client,
                           enum queue_selection selection, bool everywhere, struct display *display,
                           struct error *err)
{
    struct place place = {0};

    /* A default that names a queue which has gone must not keep its user from seeing the others. */
    if (selection == SELECT_ALL_QUEUES && !everywhere &&
        !arguments_find_place(arguments, client, &place, err)) {
        if (arguments_has(arguments, "project"))
            return NULL;
        place.namespace =
            str_or(arguments_value(arguments, "namespace"), place_default_namespace(client));
    }
    return queue_records(client, selection, place.namespace, &display->remark, err);
}

static struct doc *look_at_jobs(const struct arguments *arguments, struct client *client,
                                struct display *display, struct error *err)
{
    struct place place = {0};

    if (!arguments_has(arguments, "all-projects") &&
        !arguments_find_place(arguments, client, &place, err))
        return NULL;

    const char *type = arguments_value(arguments, "type");
    struct doc *records = display_jobs(client, &place, type, err);

    if (records && !doc_first(records) && place.namespace)
        display->remark =
            arena_printf(&client->arena, "there are no %s%sjobs in %s%s", str_or(type, ""),
                         type ? " " : "", place_describe(&client->arena, &place),
                         place.type == PLACE_NAMESPACE ? "; -p names a project" : "");
    return records;
}

static const struct noun *noun_of(const struct arguments *arguments, struct error *err)
{
    return arguments->words.count
               ? command_find_noun(arguments->command, arguments->words.items[0], err)
               : nouns;
}

static bool look(const struct arguments *arguments, struct client *client, struct display *display,
                 struct error *err)
{
    static const struct {
        const char *singular;
        const struct column *columns;
        enum queue_selection selection;
    } lists[] = {
        [JOBS] = {"job", job_columns},
        [PROJECTS] = {"project", project_columns, SELECT_PROJECTS},
        [DEPARTMENTS] = {"department", department_columns, SELECT_DEPARTMENTS},
        [QUEUES] = {"queue", queue_columns, SELECT_ALL_QUEUES},
        [NODES] = {"node", node_columns},
    };
    ptrdiff_t which = noun_of(arguments, err) - nouns;
    const struct doc *records =
        which == JOBS    ? look_at_jobs(arguments, client, display, err)
        : which == NODES ? node_records(client, &display->remark, err)
                         : display_queues(arguments, client, lists[which].selection,
                                          arguments_has(arguments, "all-projects"), display, err);

    display->data = display_select(arguments, &client->arena, records, lists[which].singular, err);
    display_add_table(display, lists[which].columns, display->data);
    return display->data != NULL;
}

static int run(const struct arguments *arguments, struct error *err)
{
    const struct noun *noun = noun_of(arguments, err);

    if (noun && noun != &nouns[JOBS] && arguments_has(arguments, "type")) {
        error_write(err, false, "--type is for jobs, not %s", noun->name);
        return EXIT_USAGE;
    }
    return noun ? display_run(arguments, look, err) : EXIT_USAGE;
}

static const struct option option_table[] = {
    {'A', "all-projects", NULL, "the jobs and LocalQueues of every namespace",
     .alias = "all-namespaces"},
    {0, "type", "TYPE", "only the jobs of that class", .choices = "training interactive inference"},
    OUTPUT_OPTION,
    WATCH_OPTION,
    {0},
};

const struct command list_command = {
    .name = "list",
    .aliases = "get ls",
    .summary = "list jobs, projects, departments, queues or nodes",
    .usage = "[jobs|projects|departments|queues|nodes] [NAME...] [-A] [-o FORMAT] [--watch]",
    .description =
        "Lists your project's jobs, or whatever else is named. Queues are those of every "
        "dialect, each above its children. With -o wide, a job that waits says why.",
    .examples = "  allot list\n"
                "  allot list jobs -p vision --watch\n"
                "  allot list queues -o json\n",
    .options = option_table,
    .nouns = nouns,
    .most_words = ANY_NUMBER,
    .run = run,
};
