#include "engine/flavor.h"

#include "engine/engine.h"

static void flavor_free(struct flavor *flavor)
{
    if (flavor)
        arena_release(&flavor->arena);
    free(flavor);
}

void flavor_set(struct engine *engine, const char *name, const struct flavor_spec *spec)
{
    flavor_free(map_remove(&engine->tickets.flavors, name));
    engine->forest_stale = true;
    if (!spec)
        return;

    struct flavor *flavor = NEW(struct flavor);
    struct arena *arena = &flavor->arena;
    struct taint *taints = ARENA_NEW(arena, struct taint, spec->taint_count);

    for (size_t i = 0; i < spec->taint_count; i++) {
        const struct taint *from = &spec->taints[i];

        taints[i] = (struct taint){arena_strdup(arena, from->key), arena_strdup(arena, from->value),
                                   arena_strdup(arena, from->effect)};
    }
    flavor->name = arena_strdup(arena, name);
    flavor->spec =
        (struct flavor_spec){selector_copy(arena, &spec->labels),
                             taints,
                             spec->taint_count,
                             tolerations_copy(arena, spec->tolerations, spec->toleration_count),
                             spec->toleration_count,
                             arena_strdup(arena, spec->topology)};
    map_put(&engine->tickets.flavors, flavor->name, flavor);
}

/* Only the labels that the flavor has are known of its nodes. */
static bool could_match(const struct flavor *flavor, const struct selector *selector)
{
    for (size_t i = 0; i < selector->count; i++) {
        for (size_t j = 0; j < flavor->spec.labels.count; j++) {
            const struct requirement *label = &flavor->spec.labels.requirements[j];

            if (str_equal(label->key, selector->requirements[i].key) &&
                !requirement_holds(&selector->requirements[i], label->values[0]))
                return false;
        }
    }
    return true;
}

enum refusal flavor_refusal(const struct flavor *flavor, const struct shape *shape)
{
    const struct constraint_spec *own = &shape->constraint->spec;
    const struct flavor_spec *spec = &flavor->spec;
    bool passes = !own->alternative_count;

    for (const struct taint *taint = spec->taints; taint < spec->taints + spec->taint_count;
         taint++) {
        if (!taint_tolerated(taint, own->tolerations, own->toleration_count) &&
            !taint_tolerated(taint, spec->tolerations, spec->toleration_count))
            return REFUSAL_TAINT;
    }
    for (size_t i = 0; !passes && i < own->alternative_count; i++)
        passes = could_match(flavor, &own->alternatives[i]);
    return passes && could_match(flavor, &own->required) ? REFUSAL_NONE : REFUSAL_SELECTOR;
}

struct shape *flavor_confine(struct engine *engine, const struct flavor *flavor,
                             const struct shape *shape)
{
    SCOPED(arena) struct arena arena = {0};
    struct shape_spec spec = shape_spec_of(&arena, shape);
    struct constraint_spec *own = &spec.constraint;
    const struct flavor_spec *added = &flavor->spec;

    own->required.requirements =
        arena_join(&arena, own->required.requirements, own->required.count,
                   added->labels.requirements, added->labels.count, sizeof(struct requirement));
    own->required.count += added->labels.count;
    own->tolerations =
        arena_join(&arena, own->tolerations, own->toleration_count, added->tolerations,
                   added->toleration_count, sizeof(struct toleration));
    own->toleration_count += added->toleration_count;
    return shape_hold(engine, &spec);
}
