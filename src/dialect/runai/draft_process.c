/* What the container of a submission runs: its image, command and environment. */
#include "base/unicode.h"
#include "dialect/runai/draft.h"
#include "dialect/runai/shell_words.h"

#define RENDEZVOUS_PORT "29500"
#define RANK_FIELD "metadata.annotations['batch.kubernetes.io/job-completion-index']"

/* Jupyter exits with 0 when it is told to stop, and its Job would take a preemption for the end. */
#define NOTEBOOK_SCRIPT                                                                            \
    "trap 'kill $!; wait; exit 143' TERM; "                                                        \
    "jupyter lab --ip=0.0.0.0 --no-browser --allow-root \"$@\" & wait $!"

/* The API server would replace other bytes without a word. */
static bool is_utf8(const char *text)
{
    while (*text) {
        if (unicode_next(&text) == UNICODE_INVALID)
            return false;
    }
    return true;
}

static void add_word(struct draft *draft, const char *list, const char *word)
{
    doc_put_string(draft->arena, doc_ensure_array(draft->arena, draft->container, list), NULL,
                   container_literal(draft->arena, word));
}

static void add_script(struct draft *draft, const char *list, const char *script, bool has_words)
{
    add_word(draft, list, "/bin/sh");
    add_word(draft, list, "-c");
    add_word(draft, list, script);
    if (has_words)
        add_word(draft, list, "sh"); /* $0 */
}

static bool write_command_line(struct draft *draft, struct error *err)
{
    const struct submission *wish = draft->wish;
    struct doc *words = doc_new(draft->arena, DOC_ARRAY, NULL);
    bool needs_shell, has_words = wish->arguments.count > 0;

    if (!is_utf8(wish->command))
        return error_set(err, "--command is not UTF-8 text");
    if (!shell_split(draft->arena, wish->command, words, &needs_shell, err))
        return error_wrap(err, "--command");
    if (needs_shell) {
        add_script(draft, "command",
                   arena_printf(draft->arena, "%s%s", wish->command, has_words ? " \"$@\"" : ""),
                   has_words);
        return true;
    }
    DOC_EACH(word, words)
        add_word(draft, "command", word->text);
    return doc_first(words) || error_set(err, "--command is blank");
}

/* As arguments, so that the image's entrypoint still prepares the environment. */
static void write_notebook_command(struct draft *draft)
{
    const struct submitted_port *port = draft->set->ports;

    add_script(draft, "args", NOTEBOOK_SCRIPT, true);
    add_word(draft, "args", arena_printf(draft->arena, "--port=%lld", (long long)port->inside));
    if (port->path)
        add_word(draft, "args", arena_printf(draft->arena, "--ServerApp.base_url=%s", port->path));
}

static bool write_command(struct draft *draft, struct error *err)
{
    const struct submission *wish = draft->wish;
    const struct strings *arguments = &wish->arguments;
    bool replaces = wish->replaces_entrypoint && !wish->command;

    if (replaces && !arguments->count)
        return error_set(err, "--command needs a command line in quotes, or words after '--'");
    if (wish->command && !write_command_line(draft, err))
        return false;
    if (wish->notebook && !wish->command && !replaces &&
        (!arguments->count || arguments->items[0][0] == '-'))
        write_notebook_command(draft);
    for (size_t i = 0; i < arguments->count; i++) {
        if (!is_utf8(arguments->items[i]))
            return error_set(err, "argument %zu for the container is not UTF-8 text", i + 1);
        add_word(draft, replaces ? "command" : "args", arguments->items[i]);
    }
    return true;
}

/* In place of any earlier one of that name. */
static struct doc *add_variable(struct draft *draft, const char *name)
{
    struct doc *variables = doc_get(draft->container, "env");

    doc_remove_element(variables, doc_find(variables, "name", name));
    return draft_add_named(draft, draft->container, "env", name);
}

static void set_variable(struct draft *draft, const char *name, const char *value)
{
    doc_put_string(draft->arena, add_variable(draft, name), "value",
                   container_literal(draft->arena, value));
}

static struct doc *refer_variable(struct draft *draft, const char *name, const char *source)
{
    return doc_put_object(
        draft->arena, doc_put_object(draft->arena, add_variable(draft, name), "valueFrom"), source);
}

/* For a program that reads them itself, and as the defaults of torchrun's options. */
static void write_rendezvous(struct draft *draft)
{
    struct arena *arena = draft->arena;
    const char *name = draft->wish->name, *master = arena_printf(arena, "%s-0.%s", name, name),
               *size = arena_printf(arena, "%lld", (long long)draft->pods);

    set_variable(draft, "MASTER_ADDR", master);
    set_variable(draft, "MASTER_PORT", RENDEZVOUS_PORT);
    set_variable(draft, "WORLD_SIZE", size);
    doc_put_string(arena, refer_variable(draft, "RANK", "fieldRef"), "fieldPath", RANK_FIELD);
    set_variable(draft, "PET_MASTER_ADDR", master);
    set_variable(draft, "PET_MASTER_PORT", RENDEZVOUS_PORT);
    set_variable(draft, "PET_NNODES", size);
    doc_put_string(arena, refer_variable(draft, "PET_NODE_RANK", "fieldRef"), "fieldPath",
                   RANK_FIELD);
    set_variable(draft, "PET_NPROC_PER_NODE",
                 arena_printf(arena, "%lld", (long long)GREATER(draft->whole_gpus, 1)));
}

static bool write_token(struct draft *draft, struct error *err)
{
    struct arena *arena = draft->arena;
    const char *name = arena_printf(arena, "%s-token-%s", draft->wish->name, draft->wish->salt);

    if (doc_find(doc_get(draft->container, "env"), "name", NOTEBOOK_TOKEN_VARIABLE))
        return error_set(err, "-e: a notebook's " NOTEBOOK_TOKEN_VARIABLE " is made for it");

    struct doc *secret = draft_add_object(draft, "v1", "Secret", name),
               *source = refer_variable(draft, NOTEBOOK_TOKEN_VARIABLE, "secretKeyRef");

    doc_put_string(arena, doc_put_object(arena, secret, "stringData"), "token", draft->wish->token);
    doc_put_string(arena, source, "name", name);
    doc_put_string(arena, source, "key", "token");
    return true;
}

/* No error quotes a value, which may be a secret. */
static bool write_variable(struct draft *draft, const char *entry, struct error *err)
{
    size_t length =
        strspn(entry, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-");
    const char *name = arena_strndup(draft->arena, entry, strcspn(entry, "="));

    if (!length || entry[length] != '=')
        return error_set(err,
                         "-e: expected NAME=VALUE, with letters, digits and '_' in the name; "
                         "got the name '%.64s'",
                         name);
    if (!is_utf8(entry))
        return error_set(err, "-e: the value of %.64s is not UTF-8 text", name);
    set_variable(draft, name, entry + length + 1);
    return true;
}

static bool write_image(struct draft *draft, struct error *err)
{
    const struct submission *wish = draft->wish;
    const char *image = str_or(wish->image, wish->notebook ? NOTEBOOK_IMAGE : NULL),
               *policy = wish->pull_policy;

    if (!image)
        return error_set(err, "--image is needed: the container image to run");
    for (const char *c = image; *c; c++) {
        if (*c <= ' ' || *c > '~')
            return error_set(err, "--image: '%.64s' is not the name of an image", image);
    }
    if (policy && !str_equal(policy, "Always") && !str_equal(policy, "IfNotPresent") &&
        !str_equal(policy, "Never"))
        return error_set(err,
                         "--image-pull-policy: expected Always, IfNotPresent or Never, got '%.64s'",
                         policy);
    doc_put_string(draft->arena, draft->container, "image", image);
    doc_put_string(draft->arena, draft->container, "imagePullPolicy", policy);
    return true;
}

bool draft_write_process(struct draft *draft, struct error *err)
{
    const struct submission *wish = draft->wish;

    if (!write_image(draft, err) || !write_command(draft, err))
        return false;
    if (wish->working_dir && wish->working_dir[0] != '/')
        return error_set(err, "--working-dir: expected a path that starts with '/', got '%.64s'",
                         wish->working_dir);
    doc_put_string(draft->arena, draft->container, "workingDir", wish->working_dir);
    if (wish->keeps_stdin || wish->has_terminal)
        doc_put_bool(draft->arena, draft->container, "stdin", true);
    if (wish->has_terminal)
        doc_put_bool(draft->arena, draft->container, "tty", true);
    if (wish->workers)
        write_rendezvous(draft);
    for (size_t i = 0; i < wish->environment.count; i++) {
        if (!write_variable(draft, wish->environment.items[i], err))
            return false;
    }
    return !wish->notebook || write_token(draft, err);
}
