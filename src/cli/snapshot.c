#include "client/snapshot.h"
#include "cli/command.h"
#include "format/json.h"
#include "format/yaml_write.h"

static bool print_object(const struct doc *object, bool json, struct error *err)
{
    SCOPED(text) struct text out = {0};

    if (json) {
        json_write(&out, object);
        text_add_char(&out, '\n');
    } else {
        text_add(&out, "---\n");
    }
    return (json || yaml_write(&out, object, err)) && print_text(&out, err);
}

static int run(const struct arguments *arguments, struct error *err)
{
    AUTO(client) struct client *client = arguments_open_client(arguments, err);
    const struct doc *documents =
        client ? snapshot_take(client, arguments_system_namespace(arguments, client->kube), err)
               : NULL;

    DOC_EACH(plural, doc_get(doc_first(documents), "unread"))
        print_remark(arguments, "%s are left out, since you may not list them", plural->text);
    DOC_EACH(object, documents) {
        if (!print_object(object, arguments_want_json(arguments), err))
            return EXIT_FAILURE;
    }
    return documents ? EXIT_SUCCESS : EXIT_FAILURE;
}

static const struct option option_table[] = {
    {'o', "output", "FORMAT", "yaml, or json with one object on each line", "yaml",
     .choices = "yaml json"},
    SYSTEM_NAMESPACE_OPTION,
    {0},
};

const struct command snapshot_command = {
    .name = "snapshot",
    .summary = "print the cluster as manifests, to rehearse a change on",
    .usage = "[-o yaml|json]",
    .description = "Prints all that bears on scheduling, with the usage history, and without "
                   "secrets, environment values or commands. 'allot simulate' goes on from there.",
    .examples = "  allot snapshot > now.yaml\n"
                "  allot snapshot | allot simulate -f - -f change.yaml --diff\n",
    .options = option_table,
    .for_operator = true,
    .run = run,
};
