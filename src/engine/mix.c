#include "engine/mix.h"

#include "base/map.h"

#include <math.h>

#define HALF_LIFE_PODS 4096.0
#define FORGOTTEN_WEIGHT 0.01

void mix_sight(struct mix *mix, struct shape *shape)
{
    if (shape->request.basic[METER_GPU])
        VEC_PUSH(&mix->sighted, shape_share(shape->base));
}

static uint64_t octave_of(int64_t amount)
{
    return amount > 0 ? 64 - (uint64_t)__builtin_clzll((uint64_t)amount) : 0;
}

/* Leaves out the constraint, which is compared by identity. */
static uint64_t key_of(const struct shape *shape)
{
    const struct resources *request = &shape->request;
    uint64_t key = hash_bytes(0, &shape->fraction, sizeof(shape->fraction));

    key = hash_number(key, (uint64_t)request->basic[METER_GPU]);
    key = hash_number(key, octave_of(request->basic[METER_CPU]));
    key = hash_number(key, octave_of(request->basic[METER_MEMORY]));
    for (size_t i = 0; i < request->named_count; i++)
        key = hash_string(key, request->named[i].name);
    return key;
}

static double demand_of(const struct pod_class *class)
{
    return class->weight * (double)class->shape->request.basic[METER_GPU];
}

static void forget(struct engine *engine, struct mix *mix, struct pod_class *class)
{
    shape_drop(engine, class->shape);
    VEC_SWAP_REMOVE(&mix->classes, class);
}

static struct pod_class *class_for(struct engine *engine, struct mix *mix, struct shape *shape)
{
    uint64_t key = key_of(shape);
    struct pod_class *least = mix->classes.items;

    VEC_EACH(class, &mix->classes) {
        if (class->key == key && class->shape->constraint == shape->constraint)
            return class;
    }
    if (mix->classes.count == MIX_MOST_CLASSES) {
        VEC_EACH(class, &mix->classes)
            least = demand_of(class) < demand_of(least) ? class : least;
        forget(engine, mix, least);
    }
    VEC_PUSH(&mix->classes, {shape_share(shape), key});
    return &VEC_LAST(&mix->classes);
}

void mix_learn(struct engine *engine, struct mix *mix)
{
    double kept = exp2(-(double)mix->sighted.count / HALF_LIFE_PODS);

    for (size_t i = mix->classes.count; i-- > 0;) {
        struct pod_class *class = &mix->classes.items[i];

        class->weight *= kept;
        if (class->weight < FORGOTTEN_WEIGHT)
            forget(engine, mix, class);
    }
    VEC_EACH(shape, &mix->sighted) {
        const int64_t *asked = (*shape)->request.basic;
        struct pod_class *class = class_for(engine, mix, *shape);

        class->weight++;
        class->millicores += ((double)asked[METER_CPU] - class->millicores) / class->weight;
        class->memory_bytes += ((double)asked[METER_MEMORY] - class->memory_bytes) / class->weight;
        shape_drop(engine, *shape);
    }
    VEC_RELEASE(&mix->sighted);
    mix->weight = 0;
    VEC_EACH(class, &mix->classes)
        mix->weight += class->weight;
}

void mix_clear(struct engine *engine, struct mix *mix)
{
    VEC_EACH(shape, &mix->sighted)
        shape_drop(engine, *shape);
    VEC_EACH(class, &mix->classes)
        shape_drop(engine, class->shape);
    VEC_RELEASE(&mix->sighted);
    VEC_RELEASE(&mix->classes);
    mix->weight = 0;
}
