#include "cli/command.h"
#include "format/table.h"

static void write_options(struct text *out, const struct option *options)
{
    SCOPED(table) struct table table = {.alignment = "ll"};

    OPTIONS_EACH(option, options) {
        const char letter[] = {'-', option->letter, ',', '\0'};

        table_cell(&table, "  %3s --%s %s%s%s", option->letter ? letter : "", option->name,
                   option->value_optional ? "[" : "", str_or(option->value, ""),
                   option->value_optional ? "]" : "");
        if (option->fallback)
            table_cell(&table, "%s (%s)", option->help, option->fallback);
        else
            table_cell(&table, "%s", option->help);
    }
    table_write(out, &table);
}

static void write_commands(struct text *out, const char *heading, bool for_operator)
{
    SCOPED(table) struct table table = {.alignment = "ll"};

    for (const struct command *const *command = commands; *command; command++) {
        if ((*command)->for_operator != for_operator)
            continue;
        table_cell(&table, "  %-14s", (*command)->name);
        table_cell(&table, "%s", (*command)->summary);
    }
    text_printf(out, "\n%s:\n", heading);
    table_write(out, &table);
}

/* Adds a command's examples as users of `program` would type them. */
static void help_write_examples(struct text *out, const char *program, const char *examples)
{
    const char *rest = examples;

    for (const char *at = rest; (at = strstr(at, "allot ")); at++) {
        /* Only where a command starts: the word is also a scheduler's name. */
        if (at - examples >= 2 && (at[-1] == '(' || (at[-1] == ' ' && strchr(" |", at[-2])))) {
            text_printf(out, "%.*s%s", (int)(at - rest), rest, program);
            rest = at + strlen("allot");
        }
    }
    text_add(out, rest);
}

void help_write_overview(struct text *out, const char *program)
{
    text_printf(out,
                "allot shares a Kubernetes GPU cluster between teams.\n\n"
                "Usage:\n  %s COMMAND [OPTION...]\n",
                program);
    write_commands(out, "Commands for researchers", false);
    write_commands(out, "Commands for administrators", true);
    text_add(out, "\nOptions, before or after the command:\n");
    write_options(out, global_options);
    text_add(out, "\nExamples:\n");
    help_write_examples(out, program,
                        "  allot config project vision\n"
                        "  allot submit train-1 -i pytorch/pytorch -g 1 -- python train.py\n"
                        "  allot list jobs\n"
                        "  allot simulate -f nodes.yaml -f queues.yaml -f jobs.yaml\n"
                        "  allot scheduler --kubeconfig ~/.kube/config\n");
    text_printf(out, "\n'%s COMMAND --help' says more.\n", program);
}

void help_write_command(struct text *out, const char *program, const struct command *command)
{
    paragraph_write(out, command->description, 0);
    text_printf(out, "\nUsage:\n  %s %s %s\n", program, command->name, command->usage);
    if (command->options) {
        text_add(out, "\nOptions:\n");
        write_options(out, command->options);
    }
    text_add(out, "\nOptions of every command:\n");
    write_options(out, global_options);
    text_add(out, "\nExamples:\n");
    help_write_examples(out, program, command->examples);
}
