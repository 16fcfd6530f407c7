/* A Project's and its Department's lists of node types. A pod must pass both. */
#include "dialect/core/affinity.h"
#include "dialect/runai/project.h"
#include "reconcile/state.h"

enum {
    MOST_TYPES_SHOWN = 8
};

struct confinement {
    const struct queue *by;
    const struct doc *types;
};

struct confinements {
    struct confinement items[2];
    size_t count;
};

static struct confinements confinements_of(const struct group *group)
{
    struct confinements found = {0};
    const struct queue *queue = group ? group->workload.queue : NULL;

    for (; queue && queue->space != SPACE_QUEUE; queue = queue->declared_parent) {
        const struct queue_entry *entry = queue->owner;
        const struct doc *types = entry ? project_node_types(entry->doc, group->work_class) : NULL;

        if (types)
            found.items[found.count++] = (struct confinement){queue, types};
    }
    return found;
}

uint64_t node_types_hash(const struct group *group)
{
    struct confinements found = confinements_of(group);
    uint64_t hash = 0;

    for (size_t i = 0; i < found.count; i++)
        hash = hash_number(hash, doc_hash(found.items[i].types, NULL));
    return hash;
}

bool node_types_shape(struct arena *arena, const struct group *group, struct shape_spec *spec)
{
    struct confinements found = confinements_of(group);
    struct constraint_spec *constraint = &spec->constraint;

    if (!found.count)
        return false;

    struct node_choice *choices =
        ARENA_NEW(arena, struct node_choice, constraint->choice_count + found.count);

    for (size_t i = 0; i < constraint->choice_count; i++)
        choices[i] = constraint->choices[i];
    for (size_t i = 0; i < found.count; i++) {
        struct selector *selector = ARENA_NEW(arena, struct selector, 1);

        *selector = selector_of_one(
            arena, requirement_one_of(arena, NODE_TYPE_LABEL, found.items[i].types));
        choices[constraint->choice_count++] = (struct node_choice){selector, 1, REFUSAL_NODE_TYPE};
    }
    constraint->choices = choices;
    return true;
}

/* The type that the pod's own selector names, or NULL. */
static const char *asked_type(const struct shape *shape)
{
    const struct selector *selector = &shape->constraint->spec.required;

    for (size_t i = 0; i < selector->count; i++) {
        const struct requirement *one = &selector->requirements[i];

        if (str_equal(one->key, NODE_TYPE_LABEL) && one->match == MATCH_IN && one->value_count == 1)
            return one->values[0];
    }
    return NULL;
}

/* Names the first few in order, so that the words do not depend on the order of the nodes. */
static void add_absence(struct text *words, const struct engine *engine, const char *asked)
{
    const char *last = "";

    LIST_EACH(node, &engine->present_nodes, struct node, listed) {
        if (str_equal(pairs_get(node->labels, NODE_TYPE_LABEL), asked))
            return;
    }
    text_printf(words, "; no node is of type '%.64s'", asked);
    for (int shown = 0; shown < MOST_TYPES_SHOWN; shown++) {
        const char *next = NULL;

        LIST_EACH(node, &engine->present_nodes, struct node, listed) {
            const char *type = str_or(pairs_get(node->labels, NODE_TYPE_LABEL), "");

            if (strcmp(type, last) > 0 && (!next || strcmp(type, next) < 0))
                next = type;
        }
        if (!next)
            return;
        text_printf(words, "%s%s", shown ? ", " : ", but there are ", next);
        last = next;
    }
}

const char *node_types_words(struct arena *arena, const struct engine *engine,
                             const struct group *group, const struct shape *shape)
{
    struct confinements found = confinements_of(group);
    SCOPED(text) struct text words = {0};

    if (asked_type(shape))
        add_absence(&words, engine, asked_type(shape));
    for (const struct confinement *one = found.items; one < found.items + found.count; one++) {
        text_printf(&words, "; %s '%s' keeps %s work to node type%s ", queue_noun(one->by),
                    one->by->name, work_class_name(group->work_class),
                    plural((int64_t)doc_count(one->types)));
        DOC_EACH(type, one->types)
            text_printf(&words, "%.64s%s", str_or(doc_scalar(type, ""), ""),
                        type->next ? ", " : "");
    }
    return arena_strdup(arena, text_string(&words));
}
