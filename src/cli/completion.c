/* The scripts only pass the words to `allot __complete`, which answers as kubectl expects of a
 * plugin: a candidate on each line, and then ":0" if file names would do, or else ":4". */
#include "cli/display.h"

enum {
    PATIENCE_SECONDS = 2
};

/* Both are formats, of the name of the program's file. */
static const char bash_script[] =
    "_allot_complete() {\n"
    "    local line=${COMP_LINE:0:COMP_POINT} words\n"
    "    read -ra words <<<\"$line\"\n"
    "    [[ $line == *[[:space:]] ]] && words+=('')\n"
    "    words=(\"${words[@]/#\\~\\//$HOME/}\")\n"
    "    mapfile -t COMPREPLY < <(\"${words[0]}\" __complete \"${words[@]:1}\" 2>/dev/null)\n"
    "    ((${#COMPREPLY[@]})) || return 0\n"
    "    [[ ${COMPREPLY[-1]} == :0 ]] && compopt -o default 2>/dev/null\n"
    "    unset 'COMPREPLY[-1]'\n"
    "}\n"
    "complete -F _allot_complete %1$s\n";

static const char zsh_script[] =
    "#compdef %1$s\n"
    "_%1$s() {\n"
    "    local -a typed found\n"
    "    typed=(\"${(@Q)words[1,CURRENT]}\")\n"
    "    typed=(\"${(@)typed/#\\~\\//$HOME/}\")\n"
    "    found=(\"${(@f)$(\"$typed[1]\" __complete \"${(@)typed[2,-1]}\" 2>/dev/null)}\")\n"
    "    compset -P '--*='\n"
    "    if [[ $found[-1] == :0 ]]; then\n"
    "        _files\n"
    "    else\n"
    "        compadd -- \"${(@)found[1,-2]}\"\n"
    "    fi\n"
    "}\n"
    "if [[ $funcstack[1] == _%1$s ]]; then _%1$s \"$@\"; else compdef _%1$s %1$s; fi\n";

struct candidates {
    const char *prefix;
    struct text lines;
    struct map seen;
    struct arena arena;
    bool files;
};

static void candidates_release(struct candidates *candidates)
{
    text_release(&candidates->lines);
    map_release(&candidates->seen);
    arena_release(&candidates->arena);
}

/* The shell puts a candidate on the command line as it is. */
static void offer(struct candidates *candidates, const char *word)
{
    static const char harmless[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_";

    if (!str_starts(word, candidates->prefix) || word[strspn(word, harmless)] ||
        map_get(&candidates->seen, word))
        return;
    map_put(&candidates->seen, arena_strdup(&candidates->arena, word), candidates);
    text_printf(&candidates->lines, "%s\n", word);
}

static const struct doc *fetch_names(const struct arguments *arguments, struct client *client,
                                     enum names names, const char **path)
{
    struct call call = {VERB_LIST};
    struct error ignored;
    struct place place;
    struct display unused = {0};

    *path = "name";
    switch (names) {
    case NAMES_OF_JOBS:
        return arguments_find_place(arguments, client, &place, &ignored)
                   ? display_jobs(client, &place, NULL, &ignored)
                   : NULL;
    case NAMES_OF_QUEUES:
        return display_queues(arguments, client, SELECT_ALL_QUEUES, false, &unused, &ignored);
    case NAMES_OF_PROJECTS:
        *path = "";
        return place_names(client, str_or(arguments_value(arguments, "namespace"),
                                          place_default_namespace(client)));
    default:
        *path = "metadata.name";
        call.kind = kind_at(names == NAMES_OF_NODES         ? KIND_NODE
                            : names == NAMES_OF_DEPARTMENTS ? KIND_DEPARTMENT
                                                            : KIND_NAMESPACE);
        return client_call(client, &call, &ignored);
    }
}

static void offer_names(struct candidates *candidates, const struct arguments *arguments,
                        enum names names)
{
    struct error ignored;
    const char *path;

    candidates->files = names == NAMES_OF_FILES;
    if (names == NAMES_NONE || names == NAMES_OF_FILES)
        return;

    AUTO(client) struct client *client = arguments_open_client(arguments, &ignored);

    if (!client)
        return;
    client->patience_seconds = PATIENCE_SECONDS;
    DOC_EACH(item, fetch_names(arguments, client, names, &path))
        offer(candidates, doc_string(item, path));
}

static void offer_values(struct candidates *candidates, const struct arguments *arguments,
                         const struct option *option)
{
    char *rest = arena_strdup(&candidates->arena, option->choices);

    while (rest)
        offer(candidates, strsep(&rest, " "));
    offer_names(candidates, arguments, option->names);
}

static void offer_options(struct candidates *candidates, const struct option *options)
{
    OPTIONS_EACH(option, options)
        offer(candidates, arena_printf(&candidates->arena, "--%s", option->name));
}

static void offer_words(struct candidates *candidates, const struct arguments *arguments)
{
    const struct command *command = arguments->command;
    const char *first = arguments->words.count ? arguments->words.items[0] : NULL;
    struct error ignored;

    if (!command) {
        for (const struct command *const *each = commands;
             *each && (!first || str_equal(first, "help")); each++)
            offer(candidates, (*each)->name);
    } else if (arguments->words.count >= command->most_words) {
        return;
    } else if (!command->nouns) {
        offer_names(candidates, arguments, command->names);
    } else if (!first) {
        for (const struct noun *noun = command->nouns; noun->name; noun++)
            offer(candidates, noun->name);
    } else if (command_find_noun(command, first, &ignored)) {
        offer_names(candidates, arguments, command_find_noun(command, first, &ignored)->names);
    }
}

static void gather(struct candidates *candidates, struct words before)
{
    SCOPED(arguments) struct arguments arguments = {0};
    const char *current = candidates->prefix;
    const char *equals = str_starts(current, "--") ? strchr(current, '=') : NULL;
    struct error ignored;

    /* It stops at an option that lacks its value, and has read all before it. */
    before = spellings_rewrite(&candidates->arena, before);
    arguments_parse(&arguments, before.count, before.items, &ignored);
    if (arguments.has_rest)
        return;

    const char *last = equals
                           ? arena_strndup(&candidates->arena, current, (size_t)(equals - current))
                       : before.count ? before.items[before.count - 1]
                                      : "";
    const struct option *open = arguments_open_option(arguments.command, last);

    if (open) {
        candidates->prefix = equals ? equals + 1 : current;
        offer_values(candidates, &arguments, open);
    } else if (*current == '-') {
        offer_options(candidates, arguments.command ? arguments.command->options : NULL);
        offer_options(candidates, global_options);
    } else {
        offer_words(candidates, &arguments);
    }
}

bool completion_answer(struct words words, struct error *err)
{
    SCOPED(candidates)
    struct candidates candidates = {words.count ? words.items[--words.count] : ""};

    gather(&candidates, words);
    text_add(&candidates.lines, candidates.files ? ":0\n" : ":4\n");
    return print_text(&candidates.lines, err);
}

static const struct noun nouns[] = {{"bash"}, {"zsh"}, {0}};

static int run(const struct arguments *arguments, struct error *err)
{
    const struct noun *shell = command_find_noun(
        arguments->command, arguments->words.count ? arguments->words.items[0] : NULL, err);
    const char *file = strchr(arguments->program, ' ') ? "kubectl-allot" : arguments->program;
    SCOPED(text) struct text script = {0};

    if (!shell)
        return EXIT_USAGE;
    if (shell == nouns)
        text_printf(&script, bash_script, file);
    else
        text_printf(&script, zsh_script, file);
    return print_text(&script, err) ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command completion_command = {
    .name = "completion",
    .summary = "print the script that makes a shell complete commands and names",
    .usage = "bash|zsh",
    .description =
        "Prints a script that completes commands, options, and the names of your jobs and "
        "projects. Add the line below to ~/.bashrc or, after compinit, to ~/.zshrc.",
    .examples = "  source <(allot completion bash)\n"
                "  source <(allot completion zsh)\n",
    .nouns = nouns,
    .most_words = 1,
    .run = run,
};
