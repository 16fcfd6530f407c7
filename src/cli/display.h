/* display.h - records on their way to the terminal: as tables, as JSON or YAML, once or on change.
 */
#pragma once

#include "cli/command.h"
#include "client/records.h"

/* A table of these ends with a zeroed one. */
struct column {
    const char *heading;
    /* Text with paths of the record in braces. "{a|b}" takes the first that is there, and a path
     * with "memory" in its name shows bytes. Where the first is missing, the cell is a dash. */
    const char *format;
    bool wide;    /* only with -o wide */
    bool indents; /* by the record's depth */
};

struct display {
    const struct doc *data; /* an array of records, or one record */
    struct text text;       /* the same for a person */
    const char *remark;     /* for standard error; or NULL */
    bool wide, colour;
};

/* Fills in the display from the cluster. */
typedef bool (*look_fn)(const struct arguments *arguments, struct client *client,
                        struct display *display, struct error *err);

#define OUTPUT_OPTION                                                                              \
    {                                                                                              \
        'o', "output", "FORMAT", "table, wide, json or yaml", "table",                             \
            .choices = "table wide json yaml"                                                      \
    }
#define WATCH_OPTION                                                                               \
    {                                                                                              \
        'w', "watch", NULL, "show it again whenever it changes"                                    \
    }

/* Runs a command that has those two options, and returns its exit status. */
int display_run(const struct arguments *arguments, look_fn look, struct error *err);

void display_add_table(struct display *display, const struct column *columns,
                       const struct doc *records);
/* One line for each column that the record has something for. */
void display_add_fields(struct display *display, const struct column *columns,
                        const struct doc *record);
/* A table under a title, unless there are no records. */
void display_add_section(struct display *display, const char *title, const struct column *columns,
                         const struct doc *records);
/* The records that the words after the noun name, or all if there are none. NULL, with a
 * suggestion, if one names nothing. */
const struct doc *display_select(const struct arguments *arguments, struct arena *arena,
                                 const struct doc *records, const char *noun, struct error *err);

/* list.c */

extern const struct column job_columns[];
/* The records of the place's jobs. `type` names a class of work, or is NULL for all. */
struct doc *display_jobs(struct client *client, const struct place *place, const char *type,
                         struct error *err);
/* The records of queues, with the LocalQueues of the namespace that the user works in. */
struct doc *display_queues(const struct arguments *arguments, struct client *client,
                           enum queue_selection selection, bool everywhere, struct display *display,
                           struct error *err);
