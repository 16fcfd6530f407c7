#include "cli/command.h"

/* No line of it is taken for a request, and options are printed with plain hyphens. */
static void add_line(struct text *out, const char *line)
{
    for (const char *c = line; *c; c++) {
        if ((c == line || c[-1] == '\n') && strchr(".'", *c))
            text_add(out, "\\&");
        if (*c == '\\' || *c == '-' || *c == '\'' || *c == '~')
            text_add(out, *c == '\\' ? "\\e" : *c == '-' ? "\\-" : *c == '~' ? "\\(ti" : "\\(aq");
        else
            text_add_char(out, *c);
    }
    if (!str_ends(line, "\n"))
        text_add_char(out, '\n');
}

static void add_options(struct text *out, struct arena *arena, const struct option *options)
{
    OPTIONS_EACH(option, options) {
        text_add(out, ".TP\n.B\n");
        add_line(out,
                 arena_printf(arena, "%s--%s%s%s",
                              option->letter ? arena_printf(arena, "-%c, ", option->letter) : "",
                              option->name, option->value ? " " : "", str_or(option->value, "")));
        add_line(out, option->fallback
                          ? arena_printf(arena, "%s (%s)", option->help, option->fallback)
                          : option->help);
    }
}

static void add_command(struct text *out, struct arena *arena, const struct command *command)
{
    text_add(out, ".SS\n");
    add_line(out, arena_printf(arena, "allot %s", command->name));
    text_add(out, ".B\n");
    add_line(out, arena_printf(arena, "allot %s", command->name));
    add_line(out, command->usage);
    text_add(out, ".PP\n");
    add_line(out, command->description);
    add_options(out, arena, command->options);
    text_add(out, ".PP\n.EX\n");
    add_line(out, command->examples);
    text_add(out, ".EE\n");
}

static int run(const struct arguments *arguments, struct error *err)
{
    SCOPED(arena) struct arena arena = {0};
    SCOPED(text) struct text out = {0};

    (void)arguments;
    text_add(&out, ".TH ALLOT 1 \"\" \"allot " ALLOT_VERSION "\" \"User Commands\"\n.nh\n.ad l\n"
                   ".SH NAME\nallot \\- share a Kubernetes GPU cluster between teams\n"
                   ".SH SYNOPSIS\n.B allot\n.I COMMAND\n.RI [ OPTION ...]\n"
                   ".SH DESCRIPTION\nallot schedules GPU work by quota and fair share, and is the "
                   "command line of those who submit it. It also answers to the names\n"
                   ".B runai\nand\n.BR \"kubectl allot\" .\n"
                   ".SH OPTIONS\nThese go before or after any command.\n");
    add_options(&out, &arena, global_options);
    text_add(&out, ".SH COMMANDS\n");
    for (const struct command *const *command = commands; *command; command++)
        add_command(&out, &arena, *command);
    text_add(&out,
             ".SH ENVIRONMENT\n.TP\n.B KUBECONFIG\nthe kubeconfig files, as for kubectl\n"
             ".TP\n.B NO_COLOR\nturns colour off, unless it is empty\n"
             ".SH FILES\n.TP\n.I \\(ti/.config/allot/defaults.json\n"
             "the default project; under XDG_CONFIG_HOME where that is set\n"
             ".SH EXIT STATUS\n0 on success, 1 for a failure or bad input, 2 for wrong usage.\n"
             ".SH SEE ALSO\n.BR kubectl (1)\n");
    return print_text(&out, err) ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command manual_command = {
    .name = "man",
    .summary = "print the man page",
    .usage = "> allot.1",
    .description = "Prints the man page of every command, in the format that man reads.",
    .examples = "  allot man | man -l -\n",
    .run = run,
};
