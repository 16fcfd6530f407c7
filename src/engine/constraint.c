#include "engine/constraint.h"

#include "engine/engine.h"

static void add_key(struct text *key, const struct constraint_spec *spec)
{
    selector_add_key(key, &spec->required);
    selector_add_key(key, &spec->allowed_by_others);
    key_add_number(key, (int64_t)spec->alternative_count);
    for (size_t i = 0; i < spec->alternative_count; i++)
        selector_add_key(key, &spec->alternatives[i]);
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

static struct constraint_spec copy_spec(struct arena *arena, const struct constraint_spec *spec)
{
    struct selector *alternatives = ARENA_NEW(arena, struct selector, spec->alternative_count);

    for (size_t i = 0; i < spec->alternative_count; i++)
        alternatives[i] = selector_copy(arena, &spec->alternatives[i]);
    return (struct constraint_spec){
        .required = selector_copy(arena, &spec->required),
        .alternatives = alternatives,
        .alternative_count = spec->alternative_count,
        .tolerations = tolerations_copy(arena, spec->tolerations, spec->toleration_count),
        .toleration_count = spec->toleration_count,
        .allowed_by_others = selector_copy(arena, &spec->allowed_by_others),
    };
}

struct constraint *constraint_hold(struct engine *engine, const struct constraint_spec *spec)
{
    SCOPED(text) struct text key = {0};

    add_key(&key, spec);

    struct constraint *constraint = map_get_bytes(&engine->constraints, key.bytes, key.length);

    if (!constraint) {
        constraint = NEW(struct constraint);
        constraint->spec = copy_spec(&constraint->arena, spec);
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

static bool selected(const struct constraint_spec *spec, const struct node *node)
{
    bool passes = spec->alternative_count == 0;

    for (size_t i = 0; !passes && i < spec->alternative_count; i++)
        passes = selector_matches(&spec->alternatives[i], node->name, node->labels);
    return passes && selector_matches(&spec->required, node->name, node->labels);
}

enum refusal constraint_refusal(const struct constraint *constraint, const struct node *node,
                                const struct taint **taint)
{
    if (!selected(&constraint->spec, node))
        return REFUSAL_SELECTOR;
    VEC_EACH(candidate, &node->taints) {
        if (!taint_tolerated(candidate, constraint->spec.tolerations,
                             constraint->spec.toleration_count)) {
            *taint = candidate;
            return candidate->refusal;
        }
    }
    return selector_matches(&constraint->spec.allowed_by_others, node->name, node->labels)
               ? REFUSAL_NONE
               : REFUSAL_AVOIDED;
}

static void review(struct constraint *constraint, const struct node *node)
{
    const struct taint *unused;

    bitset_set(&constraint->nodes, node->id,
               node->present && constraint_refusal(constraint, node, &unused) == REFUSAL_NONE);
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
