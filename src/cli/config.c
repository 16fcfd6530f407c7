#include "cli/command.h"
#include "client/defaults.h"

static bool save(struct client *client, const char *name, const char *namespace, struct error *err)
{
    struct place place;

    return place_find(client, name, namespace, &place, err) &&
           defaults_save(client, &(struct defaults){name, namespace}, err) &&
           print_line(err, "your default is now %s", place_describe(&client->arena, &place));
}

static bool show(const struct arguments *arguments, struct client *client, struct error *err)
{
    struct defaults defaults;

    if (!defaults_load(client, &defaults, err))
        return false;
    return defaults.project
               ? print_line(err, "%s", defaults.project)
               : error_set(err, "there is no default project; '%s config project NAME' sets one",
                           arguments->program);
}

static int run(const struct arguments *arguments, struct error *err)
{
    const char *const *words = arguments->words.items;
    size_t count = arguments->words.count;
    const char *name = count > 1 ? words[1] : arguments_value(arguments, "project");
    bool unsets = arguments_has(arguments, "unset");

    if (!command_find_noun(arguments->command, count ? words[0] : NULL, err))
        return EXIT_USAGE;
    if (name && unsets) {
        error_write(err, false, "--unset takes no name");
        return EXIT_USAGE;
    }

    AUTO(client) struct client *client = arguments_open_client(arguments, err);

    if (!client)
        return EXIT_FAILURE;

    bool done = name     ? save(client, name, arguments_value(arguments, "namespace"), err)
                : unsets ? defaults_save(client, &(struct defaults){0}, err) &&
                               print_line(err, "you have no default project now")
                         : show(arguments, client, err);

    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}

static const struct noun nouns[] = {{"project", "queue", NAMES_OF_PROJECTS}, {0}};
static const struct option option_table[] = {{0, "unset", NULL, "forget the default"}, {0}};

const struct command config_command = {
    .name = "config",
    .summary = "choose the project that commands work in",
    .usage = "project [NAME] [-n NAMESPACE] [--unset]",
    .description = "Sets the project or queue for commands that have neither -p nor -n, or without "
                   "a name shows it. There is one for each context. It is kept in "
                   "~/.config/allot/defaults.json, and your kubeconfig is left alone.",
    .examples = "  allot config project vision\n"
                "  allot config project gpu-queue -n team-a\n",
    .options = option_table,
    .nouns = nouns,
    .most_words = 2,
    .run = run,
};
