/* submit, and submit-jupyter, which is submit --jupyter. */
#include "base/duration.h"
#include "cli/submit_report.h"
#include "client/creation.h"
#include "dialect/runai/classes.h"

#include <errno.h>
#include <pwd.h>
#include <sys/random.h>
#include <unistd.h>

enum {
    TOKEN_LETTERS = 48,
    SALT_LETTERS = 5
};

static const char *random_hex(struct arena *arena, size_t length, struct error *err)
{
    char *text = arena_alloc(arena, length + 1);

    if (getentropy(text, length) != 0) {
        error_write(err, false, "cannot get random bytes: %s", strerror(errno));
        return NULL;
    }
    for (size_t i = 0; i < length; i++)
        text[i] = "0123456789abcdef"[text[i] & 15];
    return text;
}

static struct strings all_values(struct session *session, const char *name)
{
    const struct arguments *arguments = session->arguments;
    const char **items = ARENA_NEW(&session->arena, const char *, arguments->given.count + 1);
    size_t count = 0, cursor = 0;

    while ((items[count] = arguments_next(arguments, name, &cursor)))
        count++;
    return (struct strings){items, count};
}

static struct strings joined(struct arena *arena, struct strings a, const char *const *b,
                             size_t b_count)
{
    return (struct strings){arena_join(arena, a.items, a.count, b, b_count, sizeof(*b)),
                            a.count + b_count};
}

static struct submission read_flags(struct session *session, bool notebook)
{
    const struct arguments *a = session->arguments;
    struct arena *arena = &session->arena;

    return (struct submission){
        .name = arguments_value(a, "name"),
        .scheduler_name = arguments_value(a, "scheduler-name"),
        .image = arguments_value(a, "image"),
        .pull_policy = arguments_value(a, "image-pull-policy"),
        .working_dir = arguments_value(a, "working-dir"),
        .replaces_entrypoint = arguments_has(a, "command"),
        .command = str_or(arguments_value(a, "command"), NULL),
        .arguments = joined(arena, all_values(session, "args"), a->rest.items, a->rest.count),
        .environment = all_values(session, "environment"),
        .keeps_stdin = arguments_has(a, "stdin"),
        .has_terminal = arguments_has(a, "tty") || arguments_has(a, "attach"),
        .interactive = arguments_has(a, "interactive"),
        .preemptible = arguments_has(a, "preemptible"),
        .inference = arguments_has(a, "inference"),
        .notebook = notebook || arguments_has(a, "jupyter"),
        .priority = arguments_value(a, "priority"),
        .time_limit = arguments_value(a, "time-limit"),
        .gpus = arguments_value(a, "gpu"),
        .gpu_portion = arguments_value(a, "gpu-portion-request"),
        .gpu_memory = arguments_value(a, "gpu-memory"),
        .cpu = arguments_value(a, "cpu"),
        .cpu_limit = arguments_value(a, "cpu-limit"),
        .memory = arguments_value(a, "memory"),
        .memory_limit = arguments_value(a, "memory-limit"),
        .node_type = arguments_value(a, "node-type"),
        .host_paths = all_values(session, "volume"),
        .claims = all_values(session, "pvc"),
        .existing_claims = all_values(session, "existing-pvc"),
        .large_shm = arguments_has(a, "large-shm"),
        .host_ipc = arguments_has(a, "host-ipc"),
        .host_network = arguments_has(a, "host-network"),
        .runs_as_user = arguments_has(a, "run-as-user"),
        .user_id = getuid(),
        .group_id = getgid(),
        .ports = all_values(session, "port"),
        .service_type = arguments_value(a, "service-type"),
        .workers = arguments_value(a, "workers"),
        .replicas = arguments_value(a, "replicas"),
        .parallelism = arguments_value(a, "parallelism"),
        .completions = arguments_value(a, "completions"),
        .backoff_limit = arguments_value(a, "backoff-limit"),
        .ttl = arguments_value(a, "ttl-after-finish"),
        .typed = joined(arena, (struct strings){&a->program, 1}, a->typed, a->typed_count),
    };
}

static bool forwards_ports(const struct submission *submission, const struct manifest_set *set)
{
    return submission->service_type && str_equal(set->service_type, "portforward");
}

/* To Run:ai --command is a switch, so in `--command NAME -- python` the word is the job's name. */
static bool command_is_name(const struct arguments *arguments, const struct submission *submission)
{
    if (submission->name || !submission->command || arguments->words.count ||
        !arguments->rest.count)
        return false;
    for (size_t i = 0; i < arguments->typed_count; i++) {
        if (arguments->typed[i] == submission->command)
            return !strpbrk(submission->command, " /");
    }
    return false;
}

/* Here -i takes a value, so Docker's -it would name the image "t". */
static bool check_image(struct session *session, struct error *err)
{
    struct strings images = all_values(session, "image");
    const struct arguments *arguments = session->arguments;

    for (size_t i = 0; i < arguments->typed_count - arguments->rest.count; i++) {
        if (word_is_among(arguments->typed[i], "-it -ti"))
            return error_set(err, "-i names the image; for a terminal, give --attach");
    }
    return images.count < 2 ||
           error_set(err, "a job has one image, but both '%.64s' and '%.64s' are given",
                     images.items[0], images.items[1]);
}

/* All that can be judged without a cluster. */
static bool check_usage(struct session *session, struct submission *submission,
                        int64_t *patience_ms, struct error *err)
{
    const struct arguments *arguments = session->arguments;
    const char *word = arguments->words.count ? arguments->words.items[0] : NULL;
    struct manifest_set set;

    if (word && submission->name && !str_equal(word, submission->name))
        return error_set(err,
                         "the job is named both '%.64s' and '%.64s'; a command to run goes "
                         "after --",
                         submission->name, word);
    if (arguments_has(arguments, "output") && !arguments_has(arguments, "dry-run"))
        return error_set(err, "--output is for --dry-run");
    if (!duration_parse(arguments_value(arguments, "wait"), patience_ms, err))
        return error_wrap(err, "--wait");
    if (!check_image(session, err))
        return false;
    if (arguments->rest.count && word_is_among(str_or(submission->command, ""), "true false"))
        submission->replaces_entrypoint = str_equal(STEAL(submission->command), "true");
    if (command_is_name(arguments, submission))
        submission->name = STEAL(submission->command);
    if (!submission->name)
        submission->name = word ? word : arena_printf(&session->arena, "job-%s", submission->salt);
    submission->namespace = "default";
    return submission_write(&session->arena, submission, &set, err) &&
           (!arguments_has(arguments, "attach") || !forwards_ports(submission, &set) ||
            error_set(err, "--attach does not go with --service-type portforward"));
}

/* A dry run also works with no cluster to ask, as for `allot simulate`. */
static void assume_place(struct session *session, struct submission *submission)
{
    const char *project = arguments_value(session->arguments, "project");

    submission->queue = project;
    submission->namespace =
        str_or(arguments_value(session->arguments, "namespace"),
               project ? arena_printf(&session->arena, "runai-%s", project) : "default");
    if (project)
        print_remark(session->arguments, "no cluster answers, so '%s' is taken for a Project",
                     project);
}

static bool find_destination(struct session *session, struct submission *submission,
                             struct error *err)
{
    const struct passwd *account = getpwuid(getuid());
    const struct place *place = &session->place;
    bool answered = false;

    submission->user = arena_strdup(&session->arena, account ? account->pw_name : NULL);
    session->client = arguments_open_client(session->arguments, err);
    if (session->client)
        submission->user = arena_strdup(
            &session->arena, str_or(creation_user(session->client, &answered), submission->user));
    if (!answered && arguments_has(session->arguments, "dry-run")) {
        assume_place(session, submission);
        return true;
    }
    if (!session->client || !session_open(session, err))
        return false;
    submission->namespace = place->namespace;
    submission->queue = place->label_value;
    submission->destination = place->type >= PLACE_LOCAL_QUEUE ? TO_LOCAL_QUEUE
                              : place->type == PLACE_QUEUE     ? TO_QUEUE
                                                               : TO_PROJECT;
    return place->type != PLACE_CLUSTER_QUEUE || place->label_value ||
           error_set(err,
                     "no LocalQueue of namespace '%s' leads to ClusterQueue '%s'; give another "
                     "namespace with -n",
                     place->namespace, place->name);
}

/* The scheduler gives work of an unknown class the default, which may be preempted. */
static bool check_priority(struct session *session, const struct submission *submission,
                           struct error *err)
{
    const char *name = submission->priority;
    struct call call = {VERB_GET, kind_at(KIND_PRIORITY_CLASS), .name = name};
    struct suggestion suggestion = {name};
    int64_t value;

    if (!name || submission->destination == TO_LOCAL_QUEUE)
        return true;
    if (!class_builtin_priority(name, &value) && session->client) {
        client_call_all(session->client, &call, 1);
        for (size_t i = 0; class_builtin_name(i); i++)
            suggestion_offer(&suggestion, class_builtin_name(i));
        if (call.status == 404 || (call.status == 403 && suggestion.best)) {
            error_write(err, false, "--priority: there is no class '%.64s'", name);
            return suggestion_add(&suggestion, err);
        }
        if (!call.object)
            print_remark(session->arguments,
                         "cannot check that class '%s' exists; if not, the job gets the default",
                         name);
    }
    if ((submission->interactive || submission->notebook) &&
        work_class_of(name, NULL) != WORK_INTERACTIVE)
        print_remark(session->arguments, "with class '%s' the job is %s work, not interactive",
                     name, work_class_name(work_class_of(name, NULL)));
    return true;
}

static bool print_manifests(struct session *session, struct doc *objects, struct error *err)
{
    if (str_equal(arguments_value(session->arguments, "output"), "json")) {
        struct doc *list = doc_new(&session->arena, DOC_OBJECT, NULL);

        doc_put_string(&session->arena, list, "apiVersion", "v1");
        doc_put_string(&session->arena, list, "kind", "List");
        doc_set(list, "items", objects);
        return print_document(list, "json", err);
    }
    DOC_EACH(object, objects) {
        if (!print_document(object, "yaml", err) || (object->next && !print_line(err, "---")))
            return false;
    }
    return true;
}

/* Whatever its kind, since commands find a job by its name alone. */
static bool check_name_is_free(struct session *session, const char *name, struct error *err)
{
    const struct job *job = job_find(session->client, &session->place, name, err);

    return !job || !job->object ||
           error_set(err,
                     "there is a job '%s' already, which is %s; choose another name, or run: %s",
                     name, job->status, session_command(session, "delete", name));
}

static bool connect_once_started(struct session *session, const char *name,
                                 const struct manifest_set *set, struct error *err)
{
    const struct job *job = session_await_start(session, name, err);
    struct doc *ports = doc_new(&session->arena, DOC_ARRAY, NULL);
    struct container_choice choice;

    if (!job || !session_choose(session, job, NULL, NULL, true, &choice, err))
        return false;
    if (arguments_has(session->arguments, "attach"))
        return hand_over_attach(session, &choice, err);
    for (size_t i = 0; i < set->port_count; i++)
        doc_put_string(&session->arena, ports, NULL,
                       arena_printf(&session->arena, "%lld:%lld", (long long)set->ports[i].outside,
                                    (long long)set->ports[i].inside));
    return hand_over_ports(session, choice.pod, ports, NULL, err);
}

static bool submit(struct session *session, struct submission *submission, int64_t patience_ms,
                   struct error *err)
{
    struct manifest_set set;

    if (!find_destination(session, submission, err) || !check_priority(session, submission, err) ||
        !submission_write(&session->arena, submission, &set, err))
        return false;
    if (arguments_has(session->arguments, "dry-run"))
        return print_manifests(session, set.objects, err);
    if (!check_name_is_free(session, submission->name, err))
        return false;

    const struct doc *stored =
        doc_copy(&session->arena, creation_make(session->client, set.objects, err));
    const char *name = arena_printf(&session->arena, "%s/%s",
                                    doc_string(doc_first(set.objects), "kind"), submission->name);

    /* The token comes before the wait, which may be interrupted. */
    if (!stored ||
        !print_line(err, "job '%s' submitted to %s", submission->name,
                    place_describe(&session->arena, &session->place)) ||
        !submit_report_ports(session, submission, &set, stored, err) ||
        (patience_ms && !submit_report_fate(session, name, patience_ms, err)))
        return false;
    return !(arguments_has(session->arguments, "attach") || forwards_ports(submission, &set)) ||
           connect_once_started(session, name, &set, err);
}

static int run(const struct arguments *arguments, bool notebook, struct error *err)
{
    SCOPED(session) struct session session = {arguments};
    struct submission submission = read_flags(&session, notebook);
    int64_t patience_ms = 0;

    submission.token = random_hex(&session.arena, TOKEN_LETTERS, err);
    submission.salt = random_hex(&session.arena, SALT_LETTERS, err);
    if (!submission.token || !submission.salt)
        return EXIT_FAILURE;
    if (!check_usage(&session, &submission, &patience_ms, err))
        return EXIT_USAGE;
    return submit(&session, &submission, patience_ms, err) ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int run_submit(const struct arguments *arguments, struct error *err)
{
    return run(arguments, false, err);
}

static int run_jupyter(const struct arguments *arguments, struct error *err)
{
    return run(arguments, true, err);
}

static const struct option option_table[] = {
    {0, "name", "NAME", "of the job; by default one is made up"},
    {'i', "image", "IMAGE", "the container image to run"},
    {0, "command", "LINE", "run this, or what follows --, in place of the entrypoint",
     .value_optional = true},
    {0, "args", "WORD", "one argument, as after --; may be repeated", .takes_anything = true},
    {'e', "environment", "NAME=VALUE", "a variable; may be repeated",
     .alias = "environment-variable"},
    {0, "working-dir", "PATH", "where the command starts"},
    {'g', "gpu", "N", "GPUs for each pod, or a fraction such as 0.5",
     .alias = "gpu-devices-request"},
    {0, "gpu-memory", "SIZE", "or: so much of one GPU's memory, such as 8G",
     .alias = "gpu-memory-request"},
    {0, "gpu-portion-request", "FRACTION", "this part of each of its GPUs"},
    {0, "cpu", "CORES", "that each pod is sure to have", .alias = "cpu-core-request"},
    {0, "cpu-limit", "CORES", "and the most that it may use", .alias = "cpu-core-limit"},
    {0, "memory", "SIZE", "that each pod is sure to have, such as 16G",
     .alias = "cpu-memory-request"},
    {0, "memory-limit", "SIZE", "and the most that it may use", .alias = "cpu-memory-limit"},
    {0, "node-type", "TYPE", "run only on nodes of this type"},
    {0, "workers", "N", "a gang of N pods that start together and can find each other"},
    {0, "time-limit", "DURATION", "stop it after running this long, such as 2h"},
    {0, "interactive", NULL, "never preempted, and only within the project's quota"},
    {0, "preemptible", NULL, "interactive work that may borrow, and be preempted"},
    {0, "jupyter", NULL, "an interactive JupyterLab, with a token"},
    {0, "inference", NULL, "a server that is kept running, within quota"},
    {0, "replicas", "N", "of that server"},
    {0, "priority", "CLASS", "another priority class"},
    {0, "pvc", "CLAIM:PATH[:ro]", "mount a claim; [CLASS]:SIZE:PATH makes one for this job"},
    {0, "existing-pvc", "claimname=C,path=P", "another way to mount a claim"},
    {'v', "volume", "HOST:PATH[:ro]", "mount a folder of the node"},
    {0, "large-shm", NULL, "a /dev/shm as large as its memory"},
    {0, "port", "[OUTER:]PORT", "a port that it serves; may be repeated"},
    {'s', "service-type", "TYPE", "clusterip, nodeport, loadbalancer, ingress or portforward"},
    {0, "host-network", NULL, "use the node's network"},
    {0, "host-ipc", NULL, "use the node's shared memory"},
    {0, "run-as-user", NULL, "run with your user and group numbers"},
    {0, "stdin", NULL, "keep its input open, for attach"},
    {'t', "tty", NULL, "and give it a terminal"},
    {0, "attach", NULL, "both, and attach once it runs"},
    {0, "parallelism", "N", "independent pods that run at once"},
    {0, "completions", "N", "pods that must succeed"},
    {0, "backoff-limit", "N", "failures that are retried, for each worker of a gang (6)"},
    {0, "ttl-after-finish", "DURATION", "delete the job this long after its end",
     .alias = "auto-deletion-time-after-completion"},
    {0, "image-pull-policy", "POLICY", "Always, IfNotPresent or Never"},
    {0, "scheduler-name", "NAME", "one that allot answers to", "allot"},
    {0, "wait", "DURATION", "how long to wait for the scheduler's answer", "5s"},
    {0, "dry-run", NULL, "print the manifests, and change nothing"},
    {'o', "output", "FORMAT", "of those: yaml or json", "yaml", .choices = "yaml json"},
    {0},
};

const struct command submit_command = {
    .name = "submit",
    .summary = "run a job",
    .usage = "[NAME] -i IMAGE [-g GPUS] [OPTION...] [-- ARGUMENT...]",
    .description =
        "Puts a job in the project's queue, and says where it started or why it waits. Training, "
        "the "
        "default, may borrow idle GPUs; if it is preempted it starts again by itself. Words after "
        "-- "
        "reach the image's entrypoint as typed, and are the command where it has none. A --command "
        "line with a pipe, a variable or the like is run by /bin/sh.",
    .examples =
        "  allot submit train-1 -i pytorch/pytorch -g 1 -- python train.py --lr 0.1\n"
        "  allot submit small -i my/image -g 0.25 --command \"cd /src && make test\"\n"
        "  allot submit big -i my/image -g 8 --workers 4 --time-limit 12h -- torchrun train.py\n",
    .options = option_table,
    .most_words = 1,
    .takes_rest = true,
    .run = run_submit,
};

const struct command submit_jupyter_command = {
    .name = "submit-jupyter",
    .summary = "run a notebook",
    .usage = "[NAME] [-i IMAGE] [-g GPUS] [OPTION...]",
    .description = "Starts JupyterLab from the image, by default " NOTEBOOK_IMAGE
                   ", and prints how to reach it with its token. It stays within the project's "
                   "quota and is never preempted, unless it is --preemptible.",
    .examples = "  allot submit-jupyter notebook-1 -g 0.5 --pvc home:/home/jovyan/work\n",
    .options = option_table,
    .most_words = 1,
    .takes_rest = true,
    .run = run_jupyter,
};
