#include "cli/command.h"
#include "dialect/kai/names.h"
#include "format/table.h"

static const struct option {
    char letter;
    const char *name, *value; /* a switch has no value */
    const char *help, *fallback;
} options[OPTION_COUNT] = {
    [OPTION_KUBECONFIG] = {0, "kubeconfig", "FILE",
                           "instead of $KUBECONFIG, the pod's account or ~/.kube/config"},
    [OPTION_CONTEXT] = {0, "context", "NAME", "the kubeconfig's context to use"},
    [OPTION_NAMESPACE] = {'n', "namespace", "NAME",
                          "of objects that name none; in a cluster, of the work to lint"},
    [OPTION_HELP] = {'h', "help", NULL, "show this help"},
    [OPTION_VERSION] = {0, "version", NULL, "show the version"},
    [OPTION_FILENAME] = {'f', "filename", "FILE",
                         "a file, a folder, or - for standard input; may be repeated"},
    [OPTION_OUTPUT] = {'o', "output", "FORMAT", "table or json", "table"},
    [OPTION_UNTIL] = {0, "until", "DURATION", "stop at this time, such as 90s or 2h"},
    [OPTION_CHECK] = {0, "check", NULL, "recount everything after every step (slow)"},
    [OPTION_LISTEN] = {0, "listen", "ADDR:PORT", "of /healthz and /readyz", "127.0.0.1:8080"},
    [OPTION_SCHEDULER_NAMES] = {0, "scheduler-names", "NAMES", "whose pods to place",
                                DEFAULT_SCHEDULER_NAMES},
    [OPTION_SYSTEM_NAMESPACE] = {0, "system-namespace", "NAME",
                                 "of the settings (its own, else " DEFAULT_SYSTEM_NAMESPACE ")"},
    [OPTION_WEBHOOK_LISTEN] = {0, "webhook-listen", "ADDR:PORT",
                               "serve the admission webhook there"},
    [OPTION_WEBHOOK_URL] = {0, "webhook-url", "URL", "register the webhook under this https URL"},
    [OPTION_WEBHOOK_SERVICE] = {0, "webhook-service", "NAME",
                                "or: the Service that it is registered under"},
};

/* Finds the option that a word names, and any value that is attached to it. */
static const struct option *find_option(const char *word, const char **attached, struct error *err)
{
    bool is_long = word[1] == '-';
    const char *end = is_long ? strchrnul(word, '=') : word + 2;
    AUTO_FREE char *name = str_printf("%.*s", (int)(end - word) - 1 - is_long, word + 1 + is_long);

    *attached = *end ? end + (*end == '=') : NULL;
    for (const struct option *option = options; option < options + OPTION_COUNT; option++) {
        if (is_long ? str_equal(option->name, name) : option->letter == *name)
            return option;
    }
    error_set(err, "unknown option '%.64s'", word);
    for (const struct option *option = options; option < options + OPTION_COUNT; option++) {
        if (str_resembles(option->name, is_long ? name : word + 1))
            error_set(err, "unknown option '%.64s'; did you mean '--%s'?", word, option->name);
    }
    return NULL;
}

static bool is_option(const char *word)
{
    return word[0] == '-' && word[1];
}

bool arguments_parse(struct arguments *arguments, int count, char **words, struct error *err)
{
    bool after_file = false;

    for (size_t id = 0; id < OPTION_COUNT; id++)
        arguments->values[id] = options[id].fallback;
    for (int i = 1; i < count; i++) {
        if (!is_option(words[i])) {
            /* A shell pattern after -f expands to several words. */
            if (!arguments->command)
                arguments->command = words[i];
            else if (after_file)
                VEC_PUSH(&arguments->files, words[i]);
            else
                VEC_PUSH(&arguments->words, words[i]);
            continue;
        }

        const char *value;
        const struct option *option = find_option(words[i], &value, err);

        if (!option)
            return false;
        if (!option->value && value)
            return error_set(err, "--%s takes no value", option->name);
        if (option->value && !value && i + 1 < count && !is_option(words[i + 1]))
            value = words[++i];
        if (option->value && str_empty(value))
            return error_set(err, "--%s needs a value, %s", option->name, option->value);
        arguments->values[option - options] = str_or(value, "");
        arguments->given |= OPTION_BIT(option - options);
        after_file = option == &options[OPTION_FILENAME];
        if (after_file)
            VEC_PUSH(&arguments->files, value);
    }
    return true;
}

bool arguments_check(const struct arguments *arguments, const struct command *command,
                     struct error *err)
{
    const char *output = arguments->values[OPTION_OUTPUT];

    for (size_t id = 0; id < OPTION_COUNT; id++) {
        if (arguments->given & ~(command->options | GLOBAL_OPTIONS) & OPTION_BIT(id))
            return error_set(err, "%s does not take --%s", command->name, options[id].name);
    }
    if (arguments->words.count) {
        return error_set(
            err, "unexpected argument '%.64s'%s", arguments->words.items[0],
            command->options & OPTION_BIT(OPTION_FILENAME) ? "; files are given with -f" : "");
    }
    return str_equal(output, "table") || str_equal(output, "json") ||
           error_set(err, "--output: expected table or json, got '%.64s'", output);
}

void arguments_release(struct arguments *arguments)
{
    VEC_RELEASE(&arguments->files);
    VEC_RELEASE(&arguments->words);
}

void options_write_help(struct text *out, unsigned wanted)
{
    SCOPED(table) struct table table = {.alignment = "ll"};

    for (const struct option *option = options; option < options + OPTION_COUNT; option++) {
        const char letter[] = {'-', option->letter, ',', '\0'};

        if (!(wanted & OPTION_BIT(option - options)))
            continue;
        table_cell(&table, "  %3s --%s %s", option->letter ? letter : "", option->name,
                   str_or(option->value, ""));
        if (option->fallback)
            table_cell(&table, "%s (%s)", option->help, option->fallback);
        else
            table_cell(&table, "%s", option->help);
    }
    table_write(out, &table);
}

bool arguments_want_json(const struct arguments *arguments)
{
    return str_equal(arguments->values[OPTION_OUTPUT], "json");
}

struct kube *arguments_open_kube(const struct arguments *arguments, struct error *err)
{
    return kube_open(&(struct kube_options){.kubeconfig = arguments->values[OPTION_KUBECONFIG],
                                            .context = arguments->values[OPTION_CONTEXT],
                                            .user_agent = "allot/" ALLOT_VERSION},
                     err);
}

const char *arguments_system_namespace(const struct arguments *arguments, const struct kube *kube)
{
    return str_or(arguments->values[OPTION_SYSTEM_NAMESPACE],
                  str_or(kube_own_namespace(kube), DEFAULT_SYSTEM_NAMESPACE));
}

bool arguments_load_files(const struct arguments *arguments, struct manifests *manifests,
                          struct error *err)
{
    VEC_EACH(path, &arguments->files) {
        if (!manifests_load(manifests, *path,
                            str_or(arguments->values[OPTION_NAMESPACE], "default"), err))
            return false;
    }
    return true;
}
