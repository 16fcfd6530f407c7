#include "cli/command.h"
#include "format/table.h"

#include <errno.h>
#include <stdio.h>

static const struct command *const commands[] = {&scheduler_command, &simulate_command,
                                                 &lint_command, &reserve_gpu_command};

bool print_text(const struct text *text, struct error *err)
{
    return (fwrite(text_string(text), 1, text->length, stdout) == text->length &&
            fflush(stdout) == 0) ||
           error_set(err, "cannot write the output: %s", strerror(errno));
}

static void write_overview(struct text *out)
{
    SCOPED(table) struct table table = {.alignment = "ll"};

    text_add(out, "allot shares a Kubernetes GPU cluster between teams.\n\n"
                  "Usage:\n  allot COMMAND [OPTION...]\n\nCommands:\n");
    for (size_t i = 0; i < ARRAY_LEN(commands); i++) {
        table_cell(&table, "  %s", commands[i]->name);
        table_cell(&table, "%s", commands[i]->summary);
    }
    table_write(out, &table);
    text_add(out, "\nOptions, before or after the command:\n");
    options_write_help(out, GLOBAL_OPTIONS);
    text_add(out, "\nExamples:\n"
                  "  allot lint -f queues.yaml\n"
                  "  allot simulate -f nodes.yaml -f queues.yaml -f jobs.yaml\n"
                  "  allot scheduler --kubeconfig ~/.kube/config\n\n"
                  "'allot COMMAND --help' says more.\n");
}

static void write_help(struct text *out, const struct command *command)
{
    paragraph_write(out, command->description, 0);
    text_printf(out, "\nUsage:\n  allot %s %s\n\nOptions:\n", command->name, command->usage);
    options_write_help(out, command->options);
    text_add(out, "\nOptions of every command:\n");
    options_write_help(out, GLOBAL_OPTIONS);
    text_printf(out, "\nExamples:\n%s", command->examples);
}

static const struct command *find_command(const char *name, struct error *err)
{
    error_set(err, "unknown command '%.64s'", name);
    for (size_t i = 0; i < ARRAY_LEN(commands); i++) {
        if (str_equal(commands[i]->name, name)) {
            *err->message = '\0';
            return commands[i];
        }
        if (str_resembles(commands[i]->name, name))
            error_set(err, "unknown command '%.64s'; did you mean '%s'?", name, commands[i]->name);
    }
    return NULL;
}

static int dispatch(const struct arguments *arguments, const struct command **command,
                    struct error *err)
{
    bool help_word = str_equal(arguments->command, "help");
    const char *name = !help_word               ? arguments->command
                       : arguments->words.count ? arguments->words.items[0]
                                                : NULL;
    SCOPED(text) struct text out = {0};

    if (arguments->values[OPTION_VERSION] || str_equal(name, "version")) {
        text_add(&out, "allot " ALLOT_VERSION "\n");
    } else if (name && !(*command = find_command(name, err))) {
        return EXIT_USAGE;
    } else if (!help_word && !arguments->values[OPTION_HELP]) {
        if (*command)
            return arguments_check(arguments, *command, err) ? (*command)->run(arguments, err)
                                                             : EXIT_USAGE;
        write_overview(&out);
        fputs(out.bytes, stderr);
        return EXIT_USAGE;
    } else if (*command) {
        write_help(&out, *command);
    } else {
        write_overview(&out);
    }
    return print_text(&out, err) ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int count, char **words)
{
    SCOPED(arguments) struct arguments arguments = {0};
    const struct command *command = NULL;
    struct error err = {0};
    int status = arguments_parse(&arguments, count, words, &err)
                     ? dispatch(&arguments, &command, &err)
                     : EXIT_USAGE;

    if (status == EXIT_SUCCESS || !*err.message)
        return status;
    fprintf(stderr, "allot: %s\n", err.message);
    if (status == EXIT_USAGE)
        fprintf(stderr, "hint: see 'allot %s%s--help'\n", command ? command->name : "",
                command ? " " : "");
    return status;
}
