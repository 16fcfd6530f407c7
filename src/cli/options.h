/* options.h - a command's table of options, and a command line read by it. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "base/text.h"
#include "base/vec.h"

/* What a word stands for, so that a shell can complete it. */
enum names {
    NAMES_NONE,
    NAMES_OF_FILES,
    NAMES_OF_JOBS,
    NAMES_OF_PROJECTS, /* whatever -p takes */
    NAMES_OF_DEPARTMENTS,
    NAMES_OF_QUEUES,
    NAMES_OF_NODES,
    NAMES_OF_NAMESPACES,
};

/* A table of these ends with a zeroed one. The order is that in which a row reads best. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding) */
struct option {
    char letter;              /* or 0 */
    const char *name, *value; /* a switch has no value, but accepts =true and =false */
    const char *help, *fallback;
    const char *alias;   /* another long name; or NULL */
    const char *choices; /* the only values, separated by spaces; or NULL */
    enum names names;
    bool value_optional; /* without one it reads as "" */
    bool takes_anything; /* even an empty word, or one that is an option of the command */
    bool takes_more;     /* the words after its value are values too, as a shell pattern gives */
};

struct given_option {
    const struct option *option;
    const char *value; /* "" for a switch that is on, NULL for one that is off */
};

struct arguments {
    const char *program; /* as its user types it: allot, runai or kubectl allot */
    const struct command *command;
    VEC(struct given_option) given;
    VEC(const char *) words;  /* that belong to no option, less the command's name */
    VEC(const char *) rest;   /* after "--", as typed */
    bool has_rest;            /* whether there was a "--" */
    const char *const *typed; /* all the words after the program's name */
    size_t typed_count;
    struct arena arena;
};

extern const struct option global_options[];

#define OPTIONS_EACH(option, table)                                                                \
    for (const struct option *option = (table); option && option->name; option++)

/* Each takes the long name of an option that the command has. */

/* The last value given, or the default, or NULL. */
const char *arguments_value(const struct arguments *arguments, const char *name);
/* Whether it was given and, if it is a switch, is on. */
bool arguments_has(const struct arguments *arguments, const char *name);
/* The values of a repeated option in turn, and then NULL. Start with *cursor at 0. */
const char *arguments_next(const struct arguments *arguments, const char *name, size_t *cursor);

/* Finds the command among the words, and reads the others by its table. Leaves the command NULL
 * if no word names one; the word in its place is then the first of `words`. */
bool arguments_parse(struct arguments *arguments, size_t count, const char *const *words,
                     struct error *err);
/* The index of the first word that is neither an option nor its value; else `count`. */
size_t arguments_first_word(size_t count, const char *const *words);
/* The option that waits for its value at the end of the words, or NULL. */
const struct option *arguments_open_option(const struct command *command, const char *last_word);
void arguments_release(struct arguments *arguments);

/* Whether `word` is one of the words that spaces separate in `list`, which may be NULL. */
bool word_is_among(const char *word, const char *list);
/* Adds such a list as "a, b or c". */
void words_add_choice(struct text *out, const char *list);
