/* What the options that several commands share stand for. */
#include "cli/command.h"

bool arguments_want_json(const struct arguments *arguments)
{
    return str_equal(arguments_value(arguments, "output"), "json");
}

struct kube_options arguments_kube_options(const struct arguments *arguments)
{
    return (struct kube_options){.kubeconfig = arguments_value(arguments, "kubeconfig"),
                                 .context = arguments_value(arguments, "context"),
                                 .user_agent = "allot/" ALLOT_VERSION};
}

struct kube *arguments_open_kube(const struct arguments *arguments, struct error *err)
{
    struct kube_options options = arguments_kube_options(arguments);

    return kube_open(&options, err);
}

struct client *arguments_open_client(const struct arguments *arguments, struct error *err)
{
    struct kube *kube = arguments_open_kube(arguments, err);

    return kube ? client_new_take(kube) : NULL;
}

bool arguments_find_place(const struct arguments *arguments, struct client *client,
                          struct place *place, struct error *err)
{
    return place_find(client, arguments_value(arguments, "project"),
                      arguments_value(arguments, "namespace"), place, err);
}

const char *arguments_system_namespace(const struct arguments *arguments, const struct kube *kube)
{
    return str_or(arguments_value(arguments, "system-namespace"),
                  str_or(kube_own_namespace(kube), DEFAULT_SYSTEM_NAMESPACE));
}

bool arguments_load_files(const struct arguments *arguments, struct manifests *manifests,
                          struct error *err)
{
    const char *namespace = str_or(arguments_value(arguments, "namespace"), "default");
    size_t cursor = 0;

    for (const char *path; (path = arguments_next(arguments, "filename", &cursor));) {
        if (!manifests_load(manifests, path, namespace, err))
            return false;
    }
    return true;
}
