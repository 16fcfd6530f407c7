/* command.h - a command is one file with a table of options and a function. */
#pragma once

#include "kube/kube.h"
#include "sim/manifests.h"

enum {
    EXIT_USAGE = 2
};

enum option_id {
    OPTION_KUBECONFIG,
    OPTION_CONTEXT,
    OPTION_NAMESPACE,
    OPTION_HELP,
    OPTION_VERSION,
    OPTION_FILENAME,
    OPTION_OUTPUT,
    OPTION_UNTIL,
    OPTION_CHECK,
    OPTION_LISTEN,
    OPTION_SCHEDULER_NAMES,
    OPTION_SYSTEM_NAMESPACE,
    OPTION_WEBHOOK_LISTEN,
    OPTION_WEBHOOK_URL,
    OPTION_WEBHOOK_SERVICE,
    OPTION_COUNT
};

#define OPTION_BIT(id) (1U << (id))
/* Those that every command takes, before or after its name. */
#define GLOBAL_OPTIONS (OPTION_BIT(OPTION_FILENAME) - 1)

struct arguments {
    const char *command;              /* or NULL */
    const char *values[OPTION_COUNT]; /* as given, or the default, or NULL; "" for a switch */
    unsigned given;
    VEC(const char *) files;
    VEC(const char *) words; /* that belong to no option */
};

struct command {
    const char *name, *summary;
    const char *usage, *description, *examples;
    unsigned options; /* beside the global ones */
    /* Returns the exit status. A message in `err` is printed. */
    int (*run)(const struct arguments *arguments, struct error *err);
};

extern const struct command lint_command, reserve_gpu_command, scheduler_command, simulate_command;

/* options.c */

bool arguments_parse(struct arguments *arguments, int count, char **words, struct error *err);
/* Fails on an option or a word that the command does not take. */
bool arguments_check(const struct arguments *arguments, const struct command *command,
                     struct error *err);
void arguments_release(struct arguments *arguments);
void options_write_help(struct text *out, unsigned wanted);

bool arguments_want_json(const struct arguments *arguments);
struct kube *arguments_open_kube(const struct arguments *arguments, struct error *err);
const char *arguments_system_namespace(const struct arguments *arguments, const struct kube *kube);
bool arguments_load_files(const struct arguments *arguments, struct manifests *manifests,
                          struct error *err);

/* findings.c */

/* Adds the objects that were skipped, says where each finding's object was given, and sorts. */
void findings_locate(struct findings *findings, const struct manifests *manifests);
/* Adds "Kind namespace/name (file:line)". */
void finding_add_subject(struct text *out, const struct finding *finding);

/* main.c */

/* Fails if standard output did not take it all. */
bool print_text(const struct text *text, struct error *err);
