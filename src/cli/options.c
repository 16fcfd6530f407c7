#include "cli/command.h"

#include <assert.h>

const struct option global_options[] = {
    {0, "kubeconfig", "FILE", "instead of $KUBECONFIG, the pod's account or ~/.kube/config",
     .names = NAMES_OF_FILES},
    {0, "context", "NAME", "the kubeconfig's context to use"},
    {'p', "project", "NAME", "the project or queue to work in", .names = NAMES_OF_PROJECTS},
    {'n', "namespace", "NAME", "to work in, or of manifests that name none",
     .names = NAMES_OF_NAMESPACES},
    {'h', "help", NULL, "show this help"},
    {0, "version", NULL, "show the version"},
    {0},
};

bool word_is_among(const char *word, const char *list)
{
    for (const char *end; list && *list; list = end + (*end == ' ')) {
        end = strchrnul(list, ' ');
        if (strlen(word) == (size_t)(end - list) && str_starts(list, word))
            return true;
    }
    return false;
}

void words_add_choice(struct text *out, const char *list)
{
    for (const char *end; *list; list = end + (*end == ' ')) {
        end = strchrnul(list, ' ');
        text_add_bytes(out, list, (size_t)(end - list));
        if (*end)
            text_add(out, strchr(end + 1, ' ') ? ", " : " or ");
    }
}

/* How a word names an option: by a letter, or else by a long name. */
struct spelling {
    char letter;
    const char *name;
    size_t length;
};

static bool spells(struct spelling spelling, const char *name)
{
    return name && strlen(name) == spelling.length && str_starts(spelling.name, name);
}

static const struct option *find_in(const struct option *table, struct spelling spelling)
{
    OPTIONS_EACH(option, table) {
        if (spelling.letter ? option->letter == spelling.letter
                            : spells(spelling, option->name) || spells(spelling, option->alias))
            return option;
    }
    return NULL;
}

static const struct option *find_own(const struct command *command, struct spelling spelling)
{
    const struct option *option = command ? find_in(command->options, spelling) : NULL;

    return option ? option : find_in(global_options, spelling);
}

/* The option as some other command has it. */
static const struct option *find_foreign(struct spelling spelling)
{
    const struct option *option = NULL;

    for (const struct command *const *other = commands; *other && !option; other++)
        option = find_in((*other)->options, spelling);
    return option;
}

static bool is_option(const char *word)
{
    return word[0] == '-' && word[1];
}

static struct spelling first_spelling(const char *word)
{
    return word[1] == '-' ? (struct spelling){0, word + 2, strcspn(word + 2, "=")}
                          : (struct spelling){word[1], word + 1, 1};
}

struct reader {
    const struct command *command;
    const char *const *next, *const *end;
    struct arguments *arguments; /* NULL while only looking for the command's name */
};

static bool refuse_option(const struct command *command, const char *word, struct spelling spelling,
                          struct error *err)
{
    AUTO_FREE char *name =
        strndup(first_spelling(word).name, strcspn(first_spelling(word).name, "="));
    const struct option *tables[] = {global_options, command ? command->options : NULL};

    if (command && find_foreign(spelling))
        error_write(err, false, "%s does not take -%s%.*s", command->name,
                    spelling.letter ? "" : "-", (int)spelling.length, spelling.name);
    else
        error_write(err, false, "unknown option '%.64s'", word);
    for (size_t i = 0; i < ARRAY_LEN(tables); i++) {
        OPTIONS_EACH(option, tables[i]) {
            if (str_resembles(option->name, name))
                return error_set(err, "unknown option '%.64s'; did you mean '--%s'?", word,
                                 option->name);
        }
    }
    return false;
}

static bool next_is_value(const struct reader *reader, const struct option *option)
{
    if (reader->next == reader->end)
        return false;

    const char *word = *reader->next;

    if (option->value_optional)
        return !is_option(word);
    if (option->takes_anything || !is_option(word))
        return true;
    return !str_equal(word, "--") && !find_own(reader->command, first_spelling(word));
}

static bool check_value(const struct option *option, const char **value, struct error *err)
{
    if (!option->value) {
        if (*value && !word_is_among(*value, "true false"))
            return error_set(err, "--%s takes no value but true or false, got '%.64s'",
                             option->name, *value);
        *value = str_equal(*value, "false") ? NULL : "";
    } else if (option->value_optional) {
        *value = str_or(*value, "");
    } else if (!*value || (!**value && !option->takes_anything)) {
        return error_set(err, "--%s needs a value, %s", option->name, option->value);
    } else if (option->choices && !word_is_among(*value, option->choices)) {
        SCOPED(text) struct text expected = {0};

        words_add_choice(&expected, option->choices);
        return error_set(err, "--%s: expected %s, got '%.64s'", option->name, expected.bytes,
                         *value);
    }
    return true;
}

/* Reads one word of options, such as --gpu=1, -g1 or -it, and the value after it if one is due. */
static bool read_options(struct reader *reader, struct error *err)
{
    const char *word = *reader->next++;

    for (struct spelling spelling = first_spelling(word);;
         spelling = (struct spelling){spelling.name[1], spelling.name + 1, 1}) {
        const struct option *option = find_own(reader->command, spelling);
        const char *tail = spelling.name + spelling.length;

        if (!option && !(reader->arguments && reader->command))
            option = find_foreign(spelling);
        if (!option)
            return refuse_option(reader->command, word, spelling, err);

        const char *value = *tail == '=' ? tail + 1 : *tail && option->value ? tail : NULL;
        bool last = value || !*tail;

        if (option->value && !value && next_is_value(reader, option))
            value = *reader->next++;
        if (reader->arguments) {
            if (!check_value(option, &value, err))
                return false;
            VEC_PUSH(&reader->arguments->given, (struct given_option){option, value});
        }
        if (last)
            return true;
    }
}

/* Where the command's name would be, if the words were meant for `command`. */
static const char *const *skip_options(struct reader reader, const struct command *command)
{
    struct error ignored;

    reader.command = command;
    reader.arguments = NULL;
    while (reader.next < reader.end && is_option(*reader.next) && !str_equal(*reader.next, "--"))
        read_options(&reader, &ignored);
    return reader.next;
}

size_t arguments_first_word(size_t count, const char *const *words)
{
    return (size_t)(skip_options((struct reader){NULL, words, words + count}, NULL) - words);
}

bool arguments_parse(struct arguments *arguments, size_t count, const char *const *words,
                     struct error *err)
{
    struct reader reader = {NULL, words, words + count, arguments};
    const char *const *name = NULL;
    const struct option *taking_more = NULL;

    arguments->typed = words;
    arguments->typed_count = count;
    /* The same letter may take a value in one command and none in another, so each is tried. */
    for (const struct command *const *command = commands; *command; command++) {
        const char *const *at = skip_options(reader, *command);

        if (at < reader.end && command_is_named(*command, *at) && (!name || at < name)) {
            name = at;
            arguments->command = reader.command = *command;
        }
    }
    while (reader.next < reader.end) {
        const char *word = *reader.next;

        if (is_option(word) && !arguments->has_rest && !str_equal(word, "--")) {
            if (!read_options(&reader, err))
                return false;
            taking_more = VEC_LAST(&arguments->given).option;
            continue;
        }
        if (reader.next++ == name)
            continue;
        if (arguments->has_rest)
            VEC_PUSH(&arguments->rest, word);
        else if (str_equal(word, "--"))
            arguments->has_rest = true;
        else if (name && taking_more && taking_more->takes_more)
            VEC_PUSH(&arguments->given, (struct given_option){taking_more, word});
        else
            VEC_PUSH(&arguments->words, word);
    }
    return true;
}

const struct option *arguments_open_option(const struct command *command, const char *last_word)
{
    if (!is_option(last_word))
        return NULL;

    struct spelling spelling = first_spelling(last_word);
    const struct option *option = find_own(command, spelling);

    return option && option->value && !spelling.name[spelling.length] ? option : NULL;
}

static const struct option *declared(const struct arguments *arguments, const char *name)
{
    const struct option *option =
        find_own(arguments->command, (struct spelling){0, name, strlen(name)});

    assert(option);
    return option;
}

static const struct given_option *last_given(const struct arguments *arguments, const char *name)
{
    const struct option *option = declared(arguments, name);
    const struct given_option *last = NULL;

    VEC_EACH(given, &arguments->given) {
        if (given->option == option)
            last = given;
    }
    return last;
}

const char *arguments_value(const struct arguments *arguments, const char *name)
{
    const struct given_option *given = last_given(arguments, name);

    return given ? given->value : declared(arguments, name)->fallback;
}

bool arguments_has(const struct arguments *arguments, const char *name)
{
    const struct given_option *given = last_given(arguments, name);

    return given && given->value;
}

const char *arguments_next(const struct arguments *arguments, const char *name, size_t *cursor)
{
    const struct option *option = declared(arguments, name);

    while (*cursor < arguments->given.count) {
        const struct given_option *given = &arguments->given.items[(*cursor)++];

        if (given->option == option && given->value)
            return given->value;
    }
    return NULL;
}

void arguments_release(struct arguments *arguments)
{
    VEC_RELEASE(&arguments->given);
    VEC_RELEASE(&arguments->words);
    VEC_RELEASE(&arguments->rest);
    arena_release(&arguments->arena);
}
