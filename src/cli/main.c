#include "cli/command.h"

#include <stdio.h>

static bool takes_files(const struct command *command)
{
    OPTIONS_EACH(option, command->options) {
        if (option->takes_more)
            return true;
    }
    return false;
}

/* Fails on what the command does not take. */
static bool check_words(struct arguments *arguments, struct error *err)
{
    const struct command *command = arguments->command;
    const char **words = arguments->words.items;

    if (command->names == NAMES_OF_JOBS && arguments->words.count > 1 &&
        word_is_among(words[0], "job jobs"))
        memmove(words, words + 1, --arguments->words.count * sizeof(*words));
    if (!command->takes_rest) {
        VEC_EACH(word, &arguments->rest)
            VEC_PUSH(&arguments->words, *word);
    }
    if (arguments->words.count > command->most_words) {
        return error_set(err, "unexpected argument '%.64s'%s",
                         arguments->words.items[command->most_words],
                         takes_files(command)  ? "; files are given with -f"
                         : command->takes_rest ? "; a command to run goes after --"
                                               : "");
    }
    return !command->for_operator || !arguments_has(arguments, "project") ||
           error_set(err, "%s does not take --project", command->name);
}

static int dispatch(struct arguments *arguments, struct error *err)
{
    const char *const *words = arguments->words.items;
    size_t count = arguments->command ? 0 : arguments->words.count;
    bool help_word = count && str_equal(words[0], "help");
    const char *name = count > help_word ? words[help_word] : NULL;
    bool wants_help = help_word || arguments_has(arguments, "help");
    SCOPED(text) struct text out = {0};

    if (arguments_has(arguments, "version") || str_equal(name, "version")) {
        text_add(&out, "allot " ALLOT_VERSION "\n");
    } else if (name && !(arguments->command = command_find(name, err))) {
        return EXIT_USAGE;
    } else if (!wants_help) {
        if (arguments->command)
            return check_words(arguments, err) ? arguments->command->run(arguments, err)
                                               : EXIT_USAGE;
        help_write_overview(&out, arguments->program);
        fputs(out.bytes, stderr);
        return EXIT_USAGE;
    } else if (arguments->command) {
        help_write_command(&out, arguments->program, arguments->command);
    } else {
        help_write_overview(&out, arguments->program);
    }
    return print_text(&out, err) ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int run(struct arguments *arguments, const char *file, struct words typed, struct error *err)
{
    bool asked = typed.count && str_equal(typed.items[0], "__complete");

    /* kubectl completes a plugin's words by running a program of this name. */
    if (asked || str_equal(file, "kubectl_complete-allot"))
        return completion_answer((struct words){typed.items + asked, typed.count - asked}, err)
                   ? EXIT_SUCCESS
                   : EXIT_FAILURE;
    typed = spellings_rewrite(&arguments->arena, typed);
    return arguments_parse(arguments, typed.count, typed.items, err) ? dispatch(arguments, err)
                                                                     : EXIT_USAGE;
}

int main(int count, char **words)
{
    const char *file = basename(str_or(words[0], "allot"));
    SCOPED(arguments)
    struct arguments arguments = {.program = str_equal(file, "runai")           ? "runai"
                                             : str_equal(file, "kubectl-allot") ? "kubectl allot"
                                                                                : "allot"};
    struct error err = {0};
    int status =
        run(&arguments, file,
            (struct words){(const char *const *)words + 1, (size_t)GREATER(count - 1, 0)}, &err);

    if (status == EXIT_SUCCESS || !*err.message)
        return status;
    print_remark(&arguments, "%s", err.message);
    if (status == EXIT_USAGE)
        fprintf(stderr, "hint: see '%s %s%s--help'\n", arguments.program,
                arguments.command ? arguments.command->name : "", arguments.command ? " " : "");
    return status;
}
