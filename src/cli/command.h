/* command.h - a command is one file with a table of options and a function. Its help, its
 * completion and its part of the man page are all made from that. */
#pragma once

#include "cli/options.h"
#include "client/place.h"
#include "dialect/kai/names.h"
#include "sim/manifests.h"

enum {
    EXIT_USAGE = 2,
    ANY_NUMBER = 1 << 20
};

/* What a command's first word may be, as in `list jobs`. A table ends with a zeroed one. */
struct noun {
    const char *name;
    const char *aliases; /* separated by spaces */
    enum names names;    /* of the words after it */
};

struct command {
    const char *name, *summary;
    const char *usage, *description;
    const char *examples;         /* indented lines; "allot" at their start becomes the program */
    const char *aliases;          /* separated by spaces; or NULL */
    const struct option *options; /* beside the global ones, which they may override; or NULL */
    const struct noun *nouns;     /* or NULL */
    /* What its words name. Where they name jobs, a "job" before them is dropped. */
    enum names names;
    size_t most_words;
    bool takes_rest;   /* the words after "--" */
    bool for_operator; /* listed apart from what researchers use, and knows no project */
    /* Returns the exit status. A message in `err` is printed. */
    int (*run)(const struct arguments *arguments, struct error *err);
};

#define FILENAME_OPTION                                                                            \
    {                                                                                              \
        'f', "filename", "FILE", "a file, a folder, or - for standard input; may be repeated",     \
            .names = NAMES_OF_FILES, .takes_more = true                                            \
    }
#define TABLE_OR_JSON_OPTION                                                                       \
    {                                                                                              \
        'o', "output", "FORMAT", "table or json", "table", .choices = "table json"                 \
    }
#define SCHEDULER_NAMES_OPTION                                                                     \
    {                                                                                              \
        0, "scheduler-names", "NAMES", "whose pods to place", DEFAULT_SCHEDULER_NAMES              \
    }
#define SYSTEM_NAMESPACE_OPTION                                                                    \
    {                                                                                              \
        0, "system-namespace", "NAME",                                                             \
            "of the settings (its own, else " DEFAULT_SYSTEM_NAMESPACE ")"                         \
    }

/* commands.c */

/* In the order of the help, and then NULL. */
extern const struct command *const commands[];

bool command_is_named(const struct command *command, const char *word);
/* NULL, with a suggestion in `err`, if there is none. */
const struct command *command_find(const char *word, struct error *err);
const struct noun *command_find_noun(const struct command *command, const char *word,
                                     struct error *err);

/* arguments.c */

bool arguments_want_json(const struct arguments *arguments);
struct kube *arguments_open_kube(const struct arguments *arguments, struct error *err);
struct kube_options arguments_kube_options(const struct arguments *arguments);
/* The cluster that --kubeconfig and --context name. */
struct client *arguments_open_client(const struct arguments *arguments, struct error *err);
/* Where -p and -n, or else the defaults, say to work. */
bool arguments_find_place(const struct arguments *arguments, struct client *client,
                          struct place *place, struct error *err);
const char *arguments_system_namespace(const struct arguments *arguments, const struct kube *kube);
bool arguments_load_files(const struct arguments *arguments, struct manifests *manifests,
                          struct error *err);

/* spellings.c */

struct words {
    const char *const *items;
    size_t count;
};

/* The command line as allot spells it. */
struct words spellings_rewrite(struct arena *arena, struct words typed);

/* completion.c */

/* Prints what the last of the words could become. */
bool completion_answer(struct words words, struct error *err);

/* findings.c */

/* Adds the objects that were skipped, says where each finding's object was given, and sorts. */
void findings_locate(struct findings *findings, const struct manifests *manifests);
/* Adds "Kind namespace/name (file:line)". */
void finding_add_subject(struct text *out, const struct finding *finding);

/* help.c */

void help_write_overview(struct text *out, const char *program);
void help_write_command(struct text *out, const char *program, const struct command *command);

/* output.c */

/* Each fails if standard output did not take it all. */
bool print_text(const struct text *text, struct error *err);
/* One line, with whatever could steer a terminal spelled out. */
PRINTF_LIKE(2, 3) bool print_line(struct error *err, const char *format, ...);
/* `format` is "json" or "yaml". */
bool print_document(const struct doc *document, const char *format, struct error *err);
/* "PROGRAM: message" on standard error, as safe as print_line. */
PRINTF_LIKE(2, 3) void print_remark(const struct arguments *arguments, const char *format, ...);
