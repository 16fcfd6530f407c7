#include "cli/display.h"

enum {
    NODE,
    QUEUE
};

static const struct noun nouns[] = {
    [NODE] = {"node", "nodes", NAMES_OF_NODES},
    [QUEUE] = {"queue", "queues project projects department departments", NAMES_OF_QUEUES},
    {0},
};

static const struct column node_columns[] = {
    {"NAME", "{name}"},
    {"STATUS", "{status}"},
    {"GPU CAPACITY", "{gpu.capacity}"},
    {"GPU ALLOCATED", "{gpu.allocated}"},
    {"GPU%", "{gpu.percent}%"},
    {"CPU CAPACITY", "{cpu.capacity}"},
    {"CPU ALLOCATED", "{cpu.allocated}"},
    {"CPU%", "{cpu.percent}%", true},
    {"MEMORY CAPACITY", "{memory.capacity}"},
    {"MEMORY ALLOCATED", "{memory.allocated}"},
    {"MEMORY%", "{memory.percent}%", true},
    {0},
};

static const struct column pod_columns[] = {
    {"NAMESPACE", "{namespace}"},
    {"POD", "{name}"},
    {"GPUs", "{gpus}"},
    {0},
};

static const struct column queue_columns[] = {
    {"NAME", "{name}", .indents = true},
    {"KIND", "{kind}"},
    {"GPU ALLOCATED", "{gpu.allocated}"},
    {"QUOTA", "{gpu.quota}"},
    {"FAIR SHARE", "{gpu.fairShare}"},
    {"LIMIT", "{gpu.limit}"},
    {"REQUESTED", "{gpu.requested}"},
    {"CPU ALLOCATED", "{cpu.allocated}"},
    {"MEMORY ALLOCATED", "{memory.allocated}"},
    {"RUNNING", "{running}", true},
    {"WAITING", "{waiting}", true},
    {0},
};

static const struct noun *noun_of(const struct arguments *arguments, struct error *err)
{
    return command_find_noun(arguments->command,
                             arguments->words.count ? arguments->words.items[0] : NULL, err);
}

static bool look(const struct arguments *arguments, struct client *client, struct display *display,
                 struct error *err)
{
    bool of_nodes = noun_of(arguments, err) == &nouns[NODE];
    const struct doc *records =
        of_nodes ? node_records(client, &display->remark, err)
                 : display_queues(arguments, client, SELECT_ALL_QUEUES, false, display, err);

    display->data =
        display_select(arguments, &client->arena, records, of_nodes ? "node" : "queue", err);
    display_add_table(display, of_nodes ? node_columns : queue_columns, display->data);
    DOC_EACH(node, arguments_has(arguments, "details") ? display->data : NULL) {
        SCOPED(text) struct text title = {0};

        text_add(&title, "GPUs of ");
        text_add_printable(&title, doc_string(node, "name"));
        display_add_section(display, title.bytes, pod_columns, doc_get(node, "gpuPods"));
    }
    text_add(&display->text,
             "\nThese are the amounts allocated to pods; how busy they are is not measured.\n");
    return display->data != NULL;
}

static int run(const struct arguments *arguments, struct error *err)
{
    return noun_of(arguments, err) ? display_run(arguments, look, err) : EXIT_USAGE;
}

static const struct option option_table[] = {
    {'d', "details", NULL, "also the pods that hold each node's GPUs"},
    OUTPUT_OPTION,
    WATCH_OPTION,
    {0},
};

const struct command top_command = {
    .name = "top",
    .summary = "show what is allocated on nodes or in queues",
    .usage = "node|queue [NAME...] [-d] [-o FORMAT] [--watch]",
    .description =
        "Shows the GPUs, CPU and memory that pods have been given, beside each node's "
        "capacity or each queue's quota and fair share. It does not measure how busy "
        "they are. A node's allocation takes the right to list the pods of all namespaces.",
    .examples = "  allot top node -d\n"
                "  allot top queue --watch\n",
    .options = option_table,
    .nouns = nouns,
    .most_words = ANY_NUMBER,
    .run = run,
};
