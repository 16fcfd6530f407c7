/* replay.h - `allot simulate` with a trace. */
#pragma once

#include "cli/command.h"

/* clang-format off */
#define REPLAY_OPTIONS                                                                             \
    {0, "trace", "FILE", "a trace, whatever its name; -f knows one by .csv or .tsv",               \
     .names = NAMES_OF_FILES, .takes_more = true},                                                 \
    {0, "nodes", "NxGPUS", "nodes for a trace, such as 176x8 or 4x8,cpu=96,memory=1Ti,model=A100"},\
    {0, "quotas", "RULE", "of a trace's queues that no manifest defines: gpu-hours, equal or none",\
     "gpu-hours", .choices = "gpu-hours equal none"},                                              \
    {0, "policy", "NAME|FILE", "to compare on a trace: partitions, fifo, allot, no-backfill, "     \
     "history, history-no-backfill, all, or a file of settings; may be repeated",                  \
     .names = NAMES_OF_FILES},                                                                     \
    {0, "checkpoint", "DURATION", "how often a trace's jobs save their work (never)"},             \
    {0, "html", "FILE", "also write a trace's report there, with plots", .names = NAMES_OF_FILES}
/* clang-format on */

/* Whether the command line names a trace, or an option that only a trace has. */
bool replay_is_wanted(const struct arguments *arguments);
/* Returns the exit status. */
int replay_command_run(const struct arguments *arguments, struct error *err);
