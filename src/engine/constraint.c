#include "engine/constraint.h"

#include "engine/census.h"
#include "engine/engine.h"

static void add_alternatives_key(struct text *key, const struct selector *alternatives,
                                 size_t count)
{
    key_add_number(key, (int64_t)count);
    for (size_t i = 0; i < count; i++)
        selector_add_key(key, &alternatives[i]);
}

void node_choice_add_key(struct text *key, const struct node_choice *choice)
{
    key_add_number(key, choice->refusal);
    add_alternatives_key(key, choice->alternatives, choice->count);
}

static void add_key(struct text *key, const struct constraint_spec *spec)
{
    selector_add_key(key, &spec->required);
    key_add_number(key, (int64_t)spec->choice_count);
    for (size_t i = 0; i < spec->choice_count; i++)
        node_choice_add_key(key, &spec->choices[i]);
    key_add_number(key, (int64_t)spec->preference_count);
    for (size_t i = 0; i < spec->preference_count; i++) {
        key_add_number(key, spec->preferences[i].weight);
        selector_add_key(key, &spec->preferences[i].selector);
    }
    add_alternatives_key(key, spec->alternatives, spec->alternative_count);
    for (size_t i = 0; i < spec->toleration_count; i++) {
        key_add_string(key, spec->tolerations[i].key);
        key_add_string(key, spec->tolerations[i].value);
        key_add_string(key, spec->tolerations[i].effect);
    }
}

struct toleration *tolerations_copy(struct arena *arena, const struct toleration *from,
                                    size_t count)
{
    struct toleration *copy = ARENA_NEW(arena, struct toleration, count);

    for (size_t i = 0; i < count; i++)
        copy[i] = (struct toleration){arena_strdup(arena, from[i].key),
                                      arena_strdup(arena, from[i].value),
                                      arena_strdup(arena, from[i].effect)};
    return copy;
}

static struct selector *copy_alternatives(struct arena *arena, const struct selector *from,
                                          size_t count)
{
    struct selector *copy = ARENA_NEW(arena, struct selector, count);

    for (size_t i = 0; i < count; i++)
        copy[i] = selector_copy(arena, &from[i]);
    return copy;
}

struct node_choice node_choice_copy(struct arena *arena, const struct node_choice *choice)
{
    return (struct node_choice){copy_alternatives(arena, choice->alternatives, choice->count),
                                choice->count, choice->refusal};
}

static struct constraint_spec copy_spec(struct arena *arena, const struct constraint_spec *spec)
{
    struct node_choice *choices = ARENA_NEW(arena, struct node_choice, spec->choice_count);
    struct preference *preferences = ARENA_NEW(arena, struct preference, spec->preference_count);
    struct constraint_spec copy = *spec;

    for (size_t i = 0; i < spec->choice_count; i++)
        choices[i] = node_choice_copy(arena, &spec->choices[i]);
    for (size_t i = 0; i < spec->preference_count; i++)
        preferences[i] = (struct preference){selector_copy(arena, &spec->preferences[i].selector),
                                             spec->preferences[i].weight};
    copy.required = selector_copy(arena, &spec->required);
    copy.alternatives = copy_alternatives(arena, spec->alternatives, spec->alternative_count);
    copy.tolerations = tolerations_copy(arena, spec->tolerations, spec->toleration_count);
    copy.choices = choices;
    copy.preferences = preferences;
    return copy;
}

struct constraint *constraint_hold(struct engine *engine, const struct constraint_spec *spec)
{
    SCOPED(text) struct text key = {0};

    add_key(&key, spec);

    struct constraint *constraint = map_get_bytes(&engine->constraints, key.bytes, key.length);

    if (!constraint) {
        constraint = NEW(struct constraint);
        constraint->spec = copy_spec(&constraint->arena, spec);
        for (size_t i = 0; i < spec->preference_count; i++)
            constraint->most_liking += spec->preferences[i].weight;
        text_add_bytes(&constraint->key, key.bytes, key.length);
        map_put_bytes(&engine->constraints, constraint->key.bytes, key.length, constraint);
    }
    constraint->users++;
    return constraint;
}

void constraint_drop(struct engine *engine, struct constraint *constraint)
{
    if (--constraint->users)
        return;
    map_remove_bytes(&engine->constraints, constraint->key.bytes, constraint->key.length);
    list_remove(&constraint->cached);
    engine->marks_in_use &= ~constraint->mark;
    bitset_release(&constraint->nodes);
    VEC_RELEASE(&constraint->likings);
    censuses_release(constraint);
    text_release(&constraint->key);
    arena_release(&constraint->arena);
    free(constraint);
}

bool taint_tolerated(const struct taint *taint, const struct toleration *tolerations, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct toleration *toleration = &tolerations[i];

        if ((!toleration->key || str_equal(toleration->key, taint->key)) &&
            (!toleration->value || str_equal(toleration->value, taint->value)) &&
            (!toleration->effect || str_equal(toleration->effect, taint->effect)))
            return true;
    }
    return false;
}

static bool any_matches(const struct selector *alternatives, size_t count, const struct node *node)
{
    for (size_t i = 0; i < count; i++) {
        if (selector_matches(&alternatives[i], node->name, node->labels))
            return true;
    }
    return false;
}

bool node_choice_admits(const struct node_choice *choice, const struct node *node)
{
    return any_matches(choice->alternatives, choice->count, node);
}

bool constraint_selects(const struct constraint *constraint, const struct node *node)
{
    const struct constraint_spec *spec = &constraint->spec;

    return (!spec->alternative_count ||
            any_matches(spec->alternatives, spec->alternative_count, node)) &&
           selector_matches(&spec->required, node->name, node->labels);
}

static bool tolerates(const struct constraint *constraint, const struct taint *taint)
{
    return taint_tolerated(taint, constraint->spec.tolerations, constraint->spec.toleration_count);
}

int constraint_taints(const struct constraint *constraint, const struct node *node,
                      enum refusal refusal)
{
    int count = 0;

    VEC_EACH(taint, &node->taints)
        count += taint->refusal == refusal && !tolerates(constraint, taint);
    return count;
}

enum refusal constraint_refusal(const struct constraint *constraint, const struct node *node,
                                const struct taint **taint)
{
    const struct constraint_spec *spec = &constraint->spec;

    if (!constraint_selects(constraint, node))
        return REFUSAL_SELECTOR;
    VEC_EACH(candidate, &node->taints) {
        if (candidate->refusal && !tolerates(constraint, candidate)) {
            *taint = candidate;
            return candidate->refusal;
        }
    }
    for (size_t i = 0; i < spec->choice_count; i++) {
        if (!node_choice_admits(&spec->choices[i], node))
            return spec->choices[i].refusal;
    }
    return node->shunned ? REFUSAL_SHUNNED : REFUSAL_NONE;
}

int64_t constraint_liking(const struct constraint *constraint, const struct node *node)
{
    return node->id < constraint->likings.count ? constraint->likings.items[node->id] : 0;
}

static void review(struct constraint *constraint, const struct node *node)
{
    const struct constraint_spec *spec = &constraint->spec;
    const struct taint *unused;
    int64_t liking = 0;

    bitset_set(&constraint->nodes, node->id,
               node->present && constraint_refusal(constraint, node, &unused) == REFUSAL_NONE);
    if (!spec->preference_count)
        return;
    for (size_t i = 0; i < spec->preference_count; i++)
        liking +=
            any_matches(&spec->preferences[i].selector, 1, node) ? spec->preferences[i].weight : 0;
    while (constraint->likings.count <= node->id)
        VEC_PUSH(&constraint->likings, 0);
    constraint->likings.items[node->id] = (int32_t)liking;
}

static void apply_mark(const struct constraint *constraint, struct node *node)
{
    node->marks &= ~constraint->mark;
    if (bitset_has(&constraint->nodes, node->id))
        node->marks |= constraint->mark;
}

void constraint_cache(struct engine *engine, struct constraint *constraint)
{
    if (!constraint->cached.list) {
        list_add(&engine->cached_constraints, &constraint->cached);
        LIST_EACH(node, &engine->present_nodes, struct node, listed)
            review(constraint, node);
    }
    /* A mark only speeds up the search, so there is none where it would not help or none
     * is left. */
    if (constraint->mark || constraint->nodes.count <= FEW_NODES ||
        constraint->nodes.count == engine->present_nodes.count ||
        engine->marks_in_use == UINT64_MAX)
        return;
    constraint->mark = ~engine->marks_in_use & (engine->marks_in_use + 1);
    engine->marks_in_use |= constraint->mark;
    LIST_EACH(node, &engine->present_nodes, struct node, listed)
        apply_mark(constraint, node);
    for (int i = 0; i < INDEX_COUNT; i++)
        node_index_resummarise(&engine->indexes[i]);
}

void constraints_review_node(struct engine *engine, struct node *node)
{
    LIST_EACH(constraint, &engine->cached_constraints, struct constraint, cached) {
        review(constraint, node);
        apply_mark(constraint, node);
    }
}
