/* classes.h - the priority classes that work without being installed, and the kind of work that a
 * class stands for. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A Project's time limits and node types are given for each of these. */
enum work_class {
    WORK_TRAINING,
    WORK_INTERACTIVE,
    WORK_INFERENCE
};

enum {
    CLASSES_THAT_NAME_WORK = 5
};

/* Those come first. NULL beyond the last. */
const char *class_builtin_name(size_t index);
/* The value that KAI or Run:ai gives a class of theirs. The name may be NULL. */
bool class_builtin_priority(const char *name, int64_t *value);

/* Train, build, preemptible build and inference say what work is. Any other class is only a rank,
 * and then `kind_class`, the default class of the owner's kind, decides. Either may be NULL. */
enum work_class work_class_of(const char *name, const char *kind_class);

/* "training", "interactive" or "inference". */
const char *work_class_name(enum work_class work_class);
bool work_class_parse(const char *name, enum work_class *work_class);
