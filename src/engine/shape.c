#include "engine/shape.h"

#include "engine/engine.h"

static void add_key(struct text *key, const struct shape_spec *spec,
                    const struct constraint *constraint)
{
    key_add_number(key, (int64_t)(intptr_t)constraint);
    text_add_bytes(key, spec->request.basic, sizeof(spec->request.basic));
    key_add_number(key, (int64_t)spec->port_count);
    text_add_bytes(key, spec->ports, spec->port_count * sizeof(*spec->ports));
    for (size_t i = 0; i < spec->request.named_count; i++) {
        key_add_string(key, spec->request.named[i].name);
        key_add_number(key, spec->request.named[i].amount);
    }
}

static struct shape *shape_new(struct engine *engine, const struct shape_spec *spec,
                               const struct text *key)
{
    struct shape *shape = NEW(struct shape);
    struct named_amount *named =
        ARENA_NEW(&shape->arena, struct named_amount, spec->request.named_count);
    struct host_port *ports = ARENA_NEW(&shape->arena, struct host_port, spec->port_count);

    for (size_t i = 0; i < spec->request.named_count; i++) {
        named[i] = spec->request.named[i];
        named[i].name = intern(&engine->names, named[i].name);
    }
    for (size_t i = 0; i < spec->port_count; i++)
        ports[i] = spec->ports[i];
    shape->request = spec->request;
    shape->request.named = named;
    shape->ports = ports;
    shape->port_count = spec->port_count;
    shape->key = arena_strndup(&shape->arena, key->bytes, key->length);
    shape->key_length = key->length;
    map_put_bytes(&engine->shapes, shape->key, shape->key_length, shape);
    return shape;
}

struct shape *shape_hold(struct engine *engine, const struct shape_spec *spec)
{
    struct constraint *constraint = constraint_hold(engine, &spec->constraint);
    SCOPED(text) struct text key = {0};

    add_key(&key, spec, constraint);

    struct shape *shape = map_get_bytes(&engine->shapes, key.bytes, key.length);

    if (shape) {
        constraint_drop(engine, constraint);
    } else {
        shape = shape_new(engine, spec, &key);
        shape->constraint = constraint;
    }
    return shape_share(shape);
}

struct shape *shape_hold_confined(struct engine *engine, const struct shape *shape,
                                  struct selector allowed_by_others)
{
    struct shape_spec spec = {shape->request, shape->ports, shape->port_count,
                              shape->constraint->spec};

    spec.constraint.allowed_by_others = allowed_by_others;
    return shape_hold(engine, &spec);
}

void shape_drop(struct engine *engine, struct shape *shape)
{
    if (!shape || --shape->users)
        return;
    map_remove_bytes(&engine->shapes, shape->key, shape->key_length);
    list_remove(&shape->awaited);
    list_remove(&shape->held);
    for (size_t i = 0; i < shape->request.named_count; i++)
        intern_drop(&engine->names, shape->request.named[i].name);
    constraint_drop(engine, shape->constraint);
    arena_release(&shape->arena);
    free(shape);
}
