/* exec, attach and port-forward: allot finds the pod, and kubectl speaks the streaming protocols.
 */
#include "cli/session.h"
#include "dialect/runai/shell_words.h"
#include "dialect/runai/submission.h"

#include <errno.h>
#include <unistd.h>

struct line {
    struct arena *arena;
    struct doc *words;
};

static void add(const struct line *line, const char *word)
{
    doc_put_string(line->arena, line->words, NULL, word);
}

static void add_option(const struct line *line, const char *name, const char *value)
{
    if (!value)
        return;
    add(line, name);
    add(line, value);
}

static struct line start_line(struct session *session, const char *verb, const struct doc *pod)
{
    struct line line = {&session->arena, doc_new(&session->arena, DOC_ARRAY, NULL)};

    add(&line, "kubectl");
    add_option(&line, "--kubeconfig", arguments_value(session->arguments, "kubeconfig"));
    add_option(&line, "--context", kube_context(session->client->kube));
    add_option(&line, "--namespace", object_namespace(pod));
    add(&line, verb);
    add(&line, object_name(pod));
    return line;
}

static bool become_kubectl(struct session *session, const struct line *line, struct error *err)
{
    char **words = ARENA_NEW(line->arena, char *, doc_count(line->words) + 1), **next = words;
    SCOPED(text) struct text spelled = {0};

    DOC_EACH(word, line->words) {
        *next++ = arena_strdup(line->arena, word->text);
        text_add(&spelled, spelled.length ? " " : "");
        shell_add_word(&spelled, word->text);
    }
    client_free(STEAL(session->client));
    execvp("kubectl", words);
    return error_set(err, "this needs kubectl, which %s; it would have run: %s",
                     errno == ENOENT ? "is not on the PATH" : "cannot be started", spelled.bytes);
}

bool hand_over_attach(struct session *session, const struct container_choice *choice,
                      struct error *err)
{
    struct line line = start_line(session, "attach", choice->pod);

    add_option(&line, "--container", doc_string(choice->container, "name"));
    if (doc_bool(choice->container, "stdin", false))
        add(&line, "-i");
    if (doc_bool(choice->container, "tty", false))
        add(&line, "-t");
    return become_kubectl(session, &line, err);
}

bool hand_over_ports(struct session *session, const struct doc *pod, const struct doc *ports,
                     const char *address, struct error *err)
{
    struct line line = start_line(session, "port-forward", pod);

    add_option(&line, "--address", address);
    DOC_EACH(port, ports) {
        if (port->text[strspn(port->text, "0123456789:")])
            return error_set(err, "expected a port or LOCAL:PORT, got '%.64s'", port->text);
        add(&line, port->text);
    }
    return become_kubectl(session, &line, err);
}

static bool exec_in(struct session *session, const struct container_choice *choice,
                    struct error *err)
{
    const struct arguments *arguments = session->arguments;
    struct line line = start_line(session, "exec", choice->pod);
    bool wants_shell = arguments->words.count == 1 && !arguments->rest.count;

    add_option(&line, "--container", doc_string(choice->container, "name"));
    if (wants_shell || arguments_has(arguments, "stdin"))
        add(&line, "-i");
    if ((wants_shell && isatty(STDIN_FILENO)) || arguments_has(arguments, "tty"))
        add(&line, "-t");
    add(&line, "--");
    for (size_t i = 1; i < arguments->words.count; i++)
        add(&line, arguments->words.items[i]);
    VEC_EACH(word, &arguments->rest)
        add(&line, *word);
    if (wants_shell) {
        add(&line, "/bin/sh");
        add_option(&line, "-c", "command -v bash >/dev/null && exec bash; exec sh");
    }
    return become_kubectl(session, &line, err);
}

static bool forward_to(struct session *session, const struct container_choice *choice,
                       struct error *err)
{
    const struct arguments *arguments = session->arguments;
    struct arena *arena = &session->arena;
    struct doc *ports = doc_new(arena, DOC_ARRAY, NULL);
    size_t cursor = 0;

    for (size_t i = 1; i < arguments->words.count; i++)
        doc_put_string(arena, ports, NULL, arguments->words.items[i]);
    for (const char *port; (port = arguments_next(arguments, "port", &cursor));)
        doc_put_string(arena, ports, NULL, port);
    if (!doc_first(ports)) {
        DOC_EACH(port, doc_get(choice->container, "ports"))
            doc_put_string(arena, ports, NULL, doc_scalar(port, "containerPort"));
    }
    if (!doc_first(ports))
        return error_set(err, "the job declares no port; name one, such as 6006 or 8080:80");
    if (doc_find(doc_get(choice->container, "env"), "name", NOTEBOOK_TOKEN_VARIABLE))
        print_remark(arguments, "to see its token again: %s -- printenv " NOTEBOOK_TOKEN_VARIABLE,
                     session_command(session, "exec", arguments->words.items[0]));
    return hand_over_ports(session, choice->pod, ports, arguments_value(arguments, "address"), err);
}

static int reach(const struct arguments *arguments,
                 bool (*hand_over)(struct session *, const struct container_choice *,
                                   struct error *),
                 struct error *err)
{
    SCOPED(session) struct session session = {arguments};
    struct container_choice choice;

    if (!arguments->words.count) {
        error_write(err, false, "%s needs the name of a job", arguments->command->name);
        return EXIT_USAGE;
    }
    if (!session_open(&session, err))
        return EXIT_FAILURE;

    const struct job *job =
        job_find(session.client, &session.place, arguments->words.items[0], err);

    if (job && session_choose(&session, job, arguments_value(arguments, "pod"),
                              arguments_value(arguments, "container"), true, &choice, err))
        hand_over(&session, &choice, err);
    return EXIT_FAILURE;
}

static int run_exec(const struct arguments *arguments, struct error *err)
{
    return reach(arguments, exec_in, err);
}

static int run_attach(const struct arguments *arguments, struct error *err)
{
    return reach(arguments, hand_over_attach, err);
}

static int run_port_forward(const struct arguments *arguments, struct error *err)
{
    return reach(arguments, forward_to, err);
}

static const struct option exec_options[] = {
    {'i', "stdin", NULL, "pass standard input on"},
    {'t', "tty", NULL, "give it a terminal"},
    POD_OPTIONS,
    {0},
};

const struct command exec_command = {
    .name = "exec",
    .summary = "run a command or a shell in a running job",
    .usage = "NAME [-it] [-- COMMAND...]",
    .description = "Runs the command in the job's first running pod, and without one a shell. It "
                   "needs kubectl on the PATH.",
    .examples = "  allot exec train-1 -- nvidia-smi\n"
                "  allot exec train-1\n",
    .aliases = "bash",
    .options = exec_options,
    .names = NAMES_OF_JOBS,
    .most_words = ANY_NUMBER,
    .takes_rest = true,
    .run = run_exec,
};

static const struct option attach_options[] = {POD_OPTIONS, {0}};

const struct command attach_command = {
    .name = "attach",
    .summary = "connect the terminal to a running job",
    .usage = "NAME",
    .description = "Connects to the job's own process. It takes input if it was submitted with "
                   "--stdin, --tty or --attach. It needs kubectl on the PATH.",
    .examples = "  allot attach build-1\n",
    .options = attach_options,
    .names = NAMES_OF_JOBS,
    .most_words = 1,
    .run = run_attach,
};

static const struct option port_forward_options[] = {
    {0, "port", "[LOCAL:]PORT", "as after the name; may be repeated"},
    {0, "address", "ADDRESS", "to listen on, in place of localhost"},
    POD_OPTIONS,
    {0},
};

const struct command port_forward_command = {
    .name = "port-forward",
    .summary = "reach a port of a running job from this machine",
    .usage = "NAME [[LOCAL:]PORT...]",
    .description = "Forwards local ports to the job until it is interrupted; by default those that "
                   "the job declares. It needs kubectl on the PATH.",
    .examples = "  allot port-forward notebook-1\n"
                "  allot port-forward train-1 16006:6006\n",
    .options = port_forward_options,
    .names = NAMES_OF_JOBS,
    .most_words = ANY_NUMBER,
    .run = run_port_forward,
};
