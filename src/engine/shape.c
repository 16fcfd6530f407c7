#include "engine/shape.h"

#include "engine/engine.h"

static void add_rule_key(struct text *key, const struct rule_spec *rule)
{
    key_add_number(key, rule->kind << 2 | rule->heeds_selector << 1 | rule->heeds_taints);
    key_add_number(key, rule->refusal);
    key_add_number(key, rule->amount);
    key_add_number(key, rule->least_domains);
    key_add_string(key, rule->crowd);
    key_add_string(key, rule->domain);
}

static void add_key(struct text *key, const struct shape_spec *spec,
                    const struct constraint *constraint, const struct storage *storage)
{
    key_add_number(key, (int64_t)(intptr_t)constraint);
    key_add_number(key, (int64_t)(intptr_t)storage);
    text_add_bytes(key, spec->request.basic, sizeof(spec->request.basic));
    key_add_number(key, spec->fraction.count);
    if (spec->fraction.count)
        text_add_bytes(key, &spec->fraction, sizeof(spec->fraction));
    key_add_number(key, (int64_t)spec->crowd_count);
    for (size_t i = 0; i < spec->crowd_count; i++)
        key_add_string(key, spec->crowds[i]);
    key_add_number(key, (int64_t)spec->rule_count);
    for (size_t i = 0; i < spec->rule_count; i++)
        add_rule_key(key, &spec->rules[i]);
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
    memcpy(shape->least, spec->request.basic, sizeof(shape->least));
    if (spec->fraction.count)
        shape->least[METER_GPU] = 0;
    shape->fraction = spec->fraction;
    shape->size_hash = hash_bytes(hash_bytes(0, shape->least, sizeof(shape->least)),
                                  &spec->fraction, sizeof(spec->fraction));
    shape->serial = ++engine->shapes_made;
    shape->base = shape;
    shape->crowd_count = spec->crowd_count;
    shape->rule_count = spec->rule_count;
    shape->ports = ports;
    shape->port_count = spec->port_count;
    shape->key = arena_strndup(&shape->arena, key->bytes, key->length);
    shape->key_length = key->length;
    map_put_bytes(&engine->shapes, shape->key, shape->key_length, shape);
    return shape;
}

static int by_name(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static int by_rule(const void *left, const void *right)
{
    const struct rule_spec *a = left, *b = right;
    int order = a->kind != b->kind ? COMPARE(a->kind, b->kind) : COMPARE(a->refusal, b->refusal);

    order = order ? order : strcmp(a->crowd, b->crowd);
    order = order ? order : strcmp(a->domain, b->domain);
    order = order ? order : COMPARE(a->amount, b->amount);
    order = order ? order : COMPARE(a->least_domains, b->least_domains);
    return order ? order
                 : COMPARE(2 * a->heeds_selector + a->heeds_taints,
                           2 * b->heeds_selector + b->heeds_taints);
}

/* A sorted copy without repeats. */
static void *distinct(struct arena *arena, const void *items, size_t *count, size_t size,
                      int (*compare)(const void *, const void *))
{
    size_t kept = 1;

    if (!*count)
        return NULL;

    char *copy = memcpy(arena_alloc(arena, *count * size), items, *count * size);

    qsort(copy, *count, size, compare);
    for (size_t i = 1; i < *count; i++) {
        if (compare(copy + (kept - 1) * size, copy + i * size))
            memmove(copy + kept++ * size, copy + i * size, size);
    }
    *count = kept;
    return copy;
}

struct shape *shape_hold(struct engine *engine, const struct shape_spec *spec)
{
    struct constraint *constraint = constraint_hold(engine, &spec->constraint);
    struct storage *storage = storage_hold(engine, &spec->storage);
    struct shape_spec plain = *spec;
    SCOPED(arena) struct arena arena = {0};
    SCOPED(text) struct text key = {0};

    plain.crowds =
        distinct(&arena, spec->crowds, &plain.crowd_count, sizeof(*spec->crowds), by_name);
    plain.rules = distinct(&arena, spec->rules, &plain.rule_count, sizeof(*spec->rules), by_rule);
    if (spec->fraction.count)
        fraction_charge(&spec->fraction, fraction_assumed_mib(engine, &spec->fraction),
                        &plain.request);
    add_key(&key, &plain, constraint, storage);

    struct shape *shape = map_get_bytes(&engine->shapes, key.bytes, key.length);

    if (shape) {
        constraint_drop(engine, constraint);
        storage_drop(engine, storage);
    } else {
        shape = shape_new(engine, &plain, &key);
        shape->constraint = constraint;
        shape->storage = storage;
        crowds_attach(engine, shape, plain.crowds, plain.rules);
    }
    return shape_share(shape);
}

struct shape_spec shape_spec_of(struct arena *arena, const struct shape *shape)
{
    const char **crowds = ARENA_NEW(arena, const char *, shape->crowd_count);
    struct rule_spec *rules = ARENA_NEW(arena, struct rule_spec, shape->rule_count);
    const struct shape *base = shape->base;

    for (size_t i = 0; i < base->crowd_count; i++)
        crowds[i] = base->crowds[i]->name;
    for (size_t i = 0; i < base->rule_count; i++)
        rules[i] = base->rules[i].spec;
    return (struct shape_spec){.request = base->request,
                               .ports = base->ports,
                               .port_count = base->port_count,
                               .constraint = base->constraint->spec,
                               .fraction = base->fraction,
                               .crowds = crowds,
                               .crowd_count = base->crowd_count,
                               .rules = rules,
                               .rule_count = base->rule_count,
                               .storage =
                                   base->storage ? base->storage->spec : (struct storage_spec){0}};
}

struct shape *shape_land(struct shape *shape, const struct node *node, const uint16_t *slots)
{
    struct shape *base = shape->base;

    if (!base->fraction.count)
        return shape;

    struct shape wanted = *base;

    wanted.fraction.landed = true;
    memcpy(wanted.fraction.devices, slots, (size_t)base->fraction.count * sizeof(*slots));
    fraction_charge(&wanted.fraction, node->device_spec.memory_mib, &wanted.request);
    VEC_EACH(entry, &base->landings) {
        struct shape *landing = *entry;

        if (memcmp(&landing->fraction, &wanted.fraction, sizeof(wanted.fraction)) == 0 &&
            landing->request.basic[METER_GPU] == wanted.request.basic[METER_GPU] &&
            landing->request.gpu_dust == wanted.request.gpu_dust)
            return landing;
    }
    VEC_PUSH(&base->landings, ARENA_NEW(&base->arena, struct shape, 1));
    *VEC_LAST(&base->landings) = wanted;
    return VEC_LAST(&base->landings);
}

void shape_drop(struct engine *engine, struct shape *shape)
{
    if (!shape || --shape->base->users)
        return;
    shape = shape->base;
    map_remove_bytes(&engine->shapes, shape->key, shape->key_length);
    list_remove(&shape->awaited);
    list_remove(&shape->held);
    for (size_t i = 0; i < shape->request.named_count; i++)
        intern_drop(&engine->names, shape->request.named[i].name);
    crowds_detach(engine, shape);
    constraint_drop(engine, shape->constraint);
    storage_drop(engine, shape->storage);
    VEC_RELEASE(&shape->landings);
    arena_release(&shape->arena);
    free(shape);
}
