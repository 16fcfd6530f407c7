#include "client/place.h"

#include "client/defaults.h"
#include "dialect/core/meta.h"
#include "dialect/kai/names.h"
#include "dialect/kueue/names.h"

enum {
    PLACE_TYPES = PLACE_CLUSTER_QUEUE + 1
};

static const char *own_namespace(const struct client *client)
{
    return str_or(kube_context_namespace(client->kube), kube_own_namespace(client->kube));
}

const char *place_default_namespace(const struct client *client)
{
    return str_or(own_namespace(client), "default");
}

/* Makes one call for each type of place, at that index. */
static void ask_each_type(struct client *client, struct call *calls, enum verb verb,
                          const char *namespace, const char *name)
{
    const struct kind *kinds[PLACE_TYPES] = {[PLACE_PROJECT] = kind_at(KIND_PROJECT),
                                             [PLACE_QUEUE] = kind_at(KIND_QUEUE),
                                             [PLACE_LOCAL_QUEUE] = kind_at(KIND_LOCAL_QUEUE),
                                             [PLACE_CLUSTER_QUEUE] = kind_at(KIND_CLUSTER_QUEUE)};

    for (size_t type = 0; type < PLACE_TYPES; type++)
        calls[type] = (struct call){verb, kinds[type], namespace, name};
    client_call_all(client, calls, PLACE_TYPES);
}

struct doc *place_names(struct client *client, const char *namespace)
{
    struct doc *names = doc_new(&client->arena, DOC_ARRAY, NULL);
    struct call calls[PLACE_TYPES];

    ask_each_type(client, calls, VERB_LIST, namespace, NULL);
    for (size_t type = 0; type < PLACE_TYPES; type++) {
        DOC_EACH(item, calls[type].object)
            doc_put_string(&client->arena, names, NULL, object_name(item));
    }
    return names;
}

/* NULL also for a user who may not list namespaces. */
static const char *labelled_namespace(struct client *client, const char *label, const char *name)
{
    struct call call = {VERB_LIST, kind_at(KIND_NAMESPACE),
                        .labels = arena_printf(&client->arena, "%s=%s", label, name)};

    client_call_all(client, &call, 1);
    return doc_string(doc_first(call.object), "metadata.name");
}

static const char *namespace_of_place(struct client *client, const struct place *place)
{
    const char *found = NULL;

    if (place->type == PLACE_PROJECT) {
        found = doc_string(place->object, "status.namespace");
        if (str_empty(found))
            found = labelled_namespace(client, OLD_QUEUE_LABEL, place->name);
        return str_or(found, arena_printf(&client->arena, "runai-%s", place->name));
    }
    if (place->type == PLACE_QUEUE && !own_namespace(client)) {
        found = labelled_namespace(client, OLD_QUEUE_LABEL, place->name);
        if (!found)
            found = labelled_namespace(client, QUEUE_LABEL, place->name);
    }
    return str_or(found, place_default_namespace(client));
}

static bool choose_label(struct client *client, struct place *place, struct error *err)
{
    struct call call = {VERB_LIST, kind_at(KIND_LOCAL_QUEUE), place->namespace};

    if (place->type != PLACE_CLUSTER_QUEUE)
        place->label_value = place->name;
    else if (client_call(client, &call, err))
        place->label_value =
            doc_string(doc_find(call.object, "spec.clusterQueue", place->name), "metadata.name");
    else
        return false;
    if (place->label_value)
        place->label = place->type == PLACE_PROJECT ? "project"
                       : place->type == PLACE_QUEUE ? QUEUE_LABEL
                                                    : KUEUE_QUEUE;
    return true;
}

static bool explain_absence(struct client *client, const struct call *calls, struct error *err)
{
    const struct call *local = &calls[PLACE_LOCAL_QUEUE];
    struct suggestion suggestion = {local->name};

    for (size_t type = 0; type < PLACE_TYPES; type++) {
        /* The namespace was only a guess, so a refusal there says nothing. */
        if (calls[type].status == 403 && type != PLACE_LOCAL_QUEUE)
            return error_set(err, "cannot find project '%.64s': %s", local->name,
                             calls[type].problem);
    }
    DOC_EACH(name, place_names(client, local->namespace))
        suggestion_offer(&suggestion, name->text);
    error_write(err, false, "there is no project or queue '%.64s'", local->name);
    if (!suggestion.best)
        return error_set(err, "%s, nor a LocalQueue of that name in namespace '%.64s'",
                         err->message, local->namespace);
    return suggestion_add(&suggestion, err);
}

/* A user who may not read Projects and Queues can still read the label of their own namespace. */
static bool find_by_own_namespace(struct client *client, const char *name, const char *namespace,
                                  struct place *place)
{
    struct call calls[] = {
        {VERB_GET, kind_at(KIND_NAMESPACE),
         .name = str_or(namespace, arena_printf(&client->arena, "runai-%s", name))},
        {VERB_GET, kind_at(KIND_NAMESPACE),
         .name = str_or(namespace, place_default_namespace(client))}};

    client_call_all(client, calls, ARRAY_LEN(calls));
    for (size_t i = 0; i < ARRAY_LEN(calls); i++) {
        bool of_project = str_equal(meta_label(calls[i].object, OLD_QUEUE_LABEL), name);

        if (of_project || str_equal(meta_label(calls[i].object, QUEUE_LABEL), name)) {
            *place = (struct place){of_project ? PLACE_PROJECT : PLACE_QUEUE, calls[i].name, name};
            return true;
        }
    }
    /* The scheduler will say if there is no such Queue. */
    *place = (struct place){PLACE_QUEUE, namespace, name};
    return namespace && calls[0].object;
}

static bool find_named(struct client *client, const char *name, const char *namespace,
                       struct place *place, struct error *err)
{
    struct call calls[PLACE_TYPES];

    ask_each_type(client, calls, VERB_GET, str_or(namespace, place_default_namespace(client)),
                  name);
    for (enum place_type type = PLACE_PROJECT; type <= PLACE_CLUSTER_QUEUE; type++) {
        if (call_broke(&calls[type]))
            return call_check(&calls[type], err);
        if (!calls[type].object)
            continue;
        *place =
            (struct place){type, namespace, object_name(calls[type].object), calls[type].object};
        if (!namespace)
            place->namespace = namespace_of_place(client, place);
        return choose_label(client, place, err);
    }
    if (calls[PLACE_QUEUE].status == 403 && find_by_own_namespace(client, name, namespace, place))
        return choose_label(client, place, err);
    return explain_absence(client, calls, err);
}

bool place_find(struct client *client, const char *project, const char *namespace,
                struct place *place, struct error *err)
{
    struct defaults saved = {0};

    if (project)
        return find_named(client, project, namespace, place, err);
    if (!namespace && !defaults_load(client, &saved, err))
        return false;
    if (saved.project)
        return find_named(client, saved.project, saved.namespace, place, err) ||
               error_wrap(err, "default project '%.64s'", saved.project);

    struct call projects = {VERB_LIST, kind_at(KIND_PROJECT)};

    *place = (struct place){PLACE_NAMESPACE, str_or(namespace, place_default_namespace(client))};
    client_call_all(client, &projects, 1);
    if (call_broke(&projects))
        return call_check(&projects, err);
    place->object = doc_find(projects.object, "status.namespace", place->namespace);
    if (!place->object)
        return true;
    place->type = PLACE_PROJECT;
    place->name = object_name(place->object);
    return choose_label(client, place, err);
}

const char *place_describe(struct arena *arena, const struct place *place)
{
    if (place->type == PLACE_PROJECT)
        return arena_printf(arena, "project '%s'", place->name);
    if (place->type == PLACE_NAMESPACE)
        return arena_printf(arena, "namespace '%s'", place->namespace);
    return arena_printf(arena, "queue '%s' of namespace '%s'", place->name, place->namespace);
}
