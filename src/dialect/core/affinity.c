#include "dialect/core/affinity.h"

static const struct requirement never = {.match = MATCH_NEVER};

static struct selector with_room(struct arena *arena, size_t count)
{
    return (struct selector){.requirements = ARENA_NEW(arena, struct requirement, count)};
}

struct selector selector_of_one(struct arena *arena, struct requirement requirement)
{
    struct selector selector = with_room(arena, 1);

    selector.requirements[selector.count++] = requirement;
    return selector;
}

struct requirement requirement_one_of(struct arena *arena, const char *key,
                                      const struct doc *values)
{
    struct requirement requirement = {key, MATCH_IN,
                                      ARENA_NEW(arena, const char *, doc_count(values))};

    DOC_EACH(value, values)
        requirement.values[requirement.value_count++] = str_or(doc_scalar(value, ""), "");
    return requirement;
}

struct requirement requirement_equal_to(struct arena *arena, const char *key, const char *value)
{
    const char **values = ARENA_NEW(arena, const char *, 1);

    values[0] = str_or(value, "");
    return (struct requirement){key, MATCH_IN, values, 1};
}

static struct requirement read_expression(struct arena *arena, const struct doc *expression)
{
    static const char *const operators[MATCH_NEVER] = {"In",           "NotIn", "Exists",
                                                       "DoesNotExist", "Gt",    "Lt"};
    struct requirement requirement =
        requirement_one_of(arena, doc_string(expression, "key"), doc_get(expression, "values"));

    while (requirement.match < MATCH_NEVER &&
           !str_equal(operators[requirement.match], doc_string(expression, "operator")))
        requirement.match++;

    bool takes_values = requirement.match != MATCH_EXISTS && requirement.match != MATCH_ABSENT;

    return requirement.key && takes_values == (requirement.value_count > 0) ? requirement : never;
}

static struct requirement read_field(struct arena *arena, const struct doc *expression)
{
    struct requirement requirement = read_expression(arena, expression);

    if (!str_equal(requirement.key, "metadata.name") || requirement.match > MATCH_NOT_IN ||
        requirement.value_count != 1)
        return never;
    requirement.key = NULL;
    return requirement;
}

static struct selector read_selector(struct arena *arena, const struct doc *labels,
                                     const struct doc *expressions, const struct doc *fields)
{
    struct selector selector =
        with_room(arena, doc_count(labels) + doc_count(expressions) + doc_count(fields));

    if (labels && labels->type != DOC_OBJECT)
        return selector_of_one(arena, never);
    DOC_EACH(label, labels)
        selector.requirements[selector.count++] =
            requirement_equal_to(arena, label->key, doc_scalar(label, ""));
    DOC_EACH(expression, expressions)
        selector.requirements[selector.count++] = read_expression(arena, expression);
    DOC_EACH(expression, fields)
        selector.requirements[selector.count++] = read_field(arena, expression);
    return selector;
}

struct selector affinity_read_label_selector(struct arena *arena, const struct doc *selector)
{
    return selector ? read_selector(arena, doc_get(selector, "matchLabels"),
                                    doc_get(selector, "matchExpressions"), NULL)
                    : selector_of_one(arena, never);
}

static struct selector read_node_term(struct arena *arena, const struct doc *term)
{
    return read_selector(arena, NULL, doc_get(term, "matchExpressions"),
                         doc_get(term, "matchFields"));
}

/* An empty term matches nothing, and so does an empty list of terms. */
struct node_choice affinity_read_node_choice(struct arena *arena, const struct doc *required)
{
    const struct doc *terms = doc_get(required, "nodeSelectorTerms");
    struct selector *alternatives = ARENA_NEW(arena, struct selector, doc_count(terms) + 1);
    size_t count = 0;

    DOC_EACH(term, terms) {
        alternatives[count] = read_node_term(arena, term);
        count += alternatives[count].count > 0;
    }
    if (!count)
        alternatives[count++] = selector_of_one(arena, never);
    return (struct node_choice){alternatives, count, REFUSAL_SELECTOR};
}

static void read_preferences(struct arena *arena, const struct doc *list,
                             struct constraint_spec *constraint)
{
    struct preference *preferences = ARENA_NEW(arena, struct preference, doc_count(list));

    DOC_EACH(entry, list) {
        struct preference preference = {read_node_term(arena, doc_get(entry, "preference")),
                                        affinity_read_weight(entry)};

        if (preference.selector.count && preference.weight)
            preferences[constraint->preference_count++] = preference;
    }
    constraint->preferences = preferences;
}

int64_t affinity_read_weight(const struct doc *preferred)
{
    int64_t weight = doc_int(preferred, "weight", 0);

    return GREATER(0, LESSER(weight, 100));
}

void affinity_read_tolerations(struct arena *arena, const struct doc *list,
                               struct constraint_spec *constraint)
{
    struct toleration *tolerations = ARENA_NEW(arena, struct toleration, doc_count(list));

    DOC_EACH(entry, list) {
        const char *test = str_or(doc_string(entry, "operator"), "Equal");
        bool any_value = str_equal(test, "Exists");

        if (any_value || str_equal(test, "Equal")) {
            tolerations[constraint->toleration_count++] = (struct toleration){
                .key = str_or(doc_string(entry, "key"), NULL),
                .value = any_value ? NULL : str_or(doc_scalar(entry, "value"), ""),
                .effect = str_or(doc_string(entry, "effect"), NULL),
            };
        }
    }
    constraint->tolerations = tolerations;
}

struct constraint_spec affinity_read_constraint(struct arena *arena, const struct doc *spec)
{
    const struct doc *affinity = doc_at(spec, "affinity.nodeAffinity");
    const struct doc *required = doc_get(affinity, AFFINITY_REQUIRED);
    struct constraint_spec constraint = {
        .required = read_selector(arena, doc_get(spec, "nodeSelector"), NULL, NULL)};

    if (required) {
        struct node_choice choice = affinity_read_node_choice(arena, required);

        constraint.alternatives = choice.alternatives;
        constraint.alternative_count = choice.count;
    }
    read_preferences(arena, doc_get(affinity, AFFINITY_PREFERRED), &constraint);
    affinity_read_tolerations(arena, doc_get(spec, "tolerations"), &constraint);
    return constraint;
}
