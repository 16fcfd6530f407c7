#include "engine/selector.h"

static bool among(const struct requirement *requirement, const char *value)
{
    for (size_t i = 0; value && i < requirement->value_count; i++) {
        if (str_equal(requirement->values[i], value))
            return true;
    }
    return false;
}

bool requirement_holds(const struct requirement *requirement, const char *value)
{
    int64_t number, bound;

    switch (requirement->match) {
    case MATCH_IN:
        return among(requirement, value);
    case MATCH_NOT_IN:
        return !among(requirement, value);
    case MATCH_EXISTS:
        return value != NULL;
    case MATCH_ABSENT:
        return value == NULL;
    case MATCH_GREATER:
    case MATCH_LESS:
        return requirement->value_count == 1 && str_to_int64(value, &number) &&
               str_to_int64(requirement->values[0], &bound) &&
               (requirement->match == MATCH_GREATER ? number > bound : number < bound);
    case MATCH_NEVER:
        break;
    }
    return false;
}

bool selector_matches(const struct selector *selector, const char *name, const struct pairs *labels)
{
    for (size_t i = 0; i < selector->count; i++) {
        const struct requirement *requirement = &selector->requirements[i];

        if (!requirement_holds(requirement,
                               requirement->key ? pairs_get(labels, requirement->key) : name))
            return false;
    }
    return true;
}

struct selector selector_copy(struct arena *arena, const struct selector *selector)
{
    struct selector copy = {ARENA_NEW(arena, struct requirement, selector->count), selector->count};

    for (size_t i = 0; i < copy.count; i++) {
        const struct requirement *from = &selector->requirements[i];
        const char **values = ARENA_NEW(arena, const char *, from->value_count);

        for (size_t j = 0; j < from->value_count; j++)
            values[j] = arena_strdup(arena, from->values[j]);
        copy.requirements[i] = (struct requirement){arena_strdup(arena, from->key), from->match,
                                                    values, from->value_count};
    }
    return copy;
}

void key_add_string(struct text *key, const char *string)
{
    text_add_char(key, string ? 's' : '-');
    if (string)
        text_add_bytes(key, string, strlen(string) + 1);
}

void key_add_number(struct text *key, int64_t number)
{
    text_add_bytes(key, &number, sizeof(number));
}

void selector_add_key(struct text *key, const struct selector *selector)
{
    key_add_number(key, (int64_t)selector->count);
    for (size_t i = 0; i < selector->count; i++) {
        const struct requirement *requirement = &selector->requirements[i];

        key_add_string(key, requirement->key);
        key_add_number(key, requirement->match);
        key_add_number(key, (int64_t)requirement->value_count);
        for (size_t j = 0; j < requirement->value_count; j++)
            key_add_string(key, requirement->values[j]);
    }
}
