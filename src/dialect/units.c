#include "dialect/units.h"

/* Pods can name any resource, and must not be able to bloat the status of their queue. */
enum {
    MOST_NAMES_SHOWN = 32
};

const struct unit *unit_of(enum meter meter)
{
    static const struct unit units[METER_COUNT] = {
        [METER_GPU] = {"gpu", NVIDIA_GPU, "GPU", GPU_UNIT},
        [METER_CPU] = {"cpu", "cpu", "CPU", CPU_UNIT},
        [METER_MEMORY] = {"memory", "memory", "memory", 1},
    };

    return &units[meter];
}

static const char *keep(struct arena *arena, struct text *text)
{
    const char *string = arena_strdup(arena, text_string(text));

    text_release(text);
    return string;
}

const char *unit_decimal(struct arena *arena, total amount, int64_t steps)
{
    struct text text = {0};

    amount_add_decimal(&text, amount, steps);
    return keep(arena, &text);
}

const char *unit_number(struct arena *arena, enum meter meter, total amount)
{
    struct text text = {0};

    if (meter != METER_MEMORY)
        return unit_decimal(arena, amount, unit_of(meter)->steps);
    amount_add_rounded_bytes(&text, amount);
    return keep(arena, &text);
}

const char *unit_quantity(struct arena *arena, enum meter meter, total amount)
{
    struct text text = {0};

    if (meter == METER_MEMORY)
        amount_add_bytes(&text, amount);
    else
        amount_add_quantity(&text, amount, unit_of(meter)->steps);
    return keep(arena, &text);
}

const char *unit_words(struct arena *arena, enum meter meter, total amount)
{
    const char *number = unit_number(arena, meter, amount);

    if (meter != METER_MEMORY) {
        return arena_printf(arena, "%s %s%s", number, meter == METER_GPU ? "GPU" : "core",
                            amount == unit_of(meter)->steps ? "" : "s");
    }

    const char *exact = unit_quantity(arena, meter, amount);

    if (amount < 1024)
        return arena_printf(arena, "%s byte%s", number, plural((int64_t)amount));
    return str_equal(exact, number) ? exact : arena_printf(arena, "%s (%s)", exact, number);
}

static total part_of(const struct use *use, enum use_part part)
{
    return part == USE_ALLOCATED   ? use->allocated
           : part == USE_REQUESTED ? use->requested
                                   : use->non_preemptible;
}

total usage_nvidia_gpus(const struct usage *usage, enum use_part part)
{
    struct use shared = usage_shared_gpus(usage);
    total gpus = part_of(&shared, part);

    VEC_EACH(entry, &usage->named) {
        if (str_equal(entry->name, NVIDIA_GPU))
            gpus += part_of(&entry->use, part) * GPU_UNIT;
    }
    return gpus;
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct named_use *)a)->name, ((const struct named_use *)b)->name);
}

void usage_put(struct arena *arena, struct doc *list, const struct usage *usage, enum use_part part)
{
    struct named_use *sorted = ARENA_NEW(arena, struct named_use, usage->named.count);
    size_t count = 0;

    for (int meter = METER_CPU; meter < METER_COUNT; meter++) {
        doc_put_string(arena, list, unit_of(meter)->resource,
                       unit_quantity(arena, meter, part_of(&usage->meters[meter], part)));
    }
    doc_put_string(arena, list, NVIDIA_GPU,
                   unit_quantity(arena, METER_GPU, usage_nvidia_gpus(usage, part)));
    if (part == USE_REQUESTED && usage->requested_gpu_mib)
        doc_put_string(arena, list, "run.ai/gpu.memory",
                       unit_decimal(arena, usage->requested_gpu_mib, 1));
    VEC_EACH(entry, &usage->named) {
        if (part_of(&entry->use, part) && !str_equal(entry->name, NVIDIA_GPU))
            sorted[count++] = *entry;
    }
    qsort(sorted, count, sizeof(*sorted), by_name);
    for (size_t i = 0; i < LESSER(count, (size_t)MOST_NAMES_SHOWN); i++) {
        doc_put_string(arena, list, arena_strdup(arena, sorted[i].name),
                       unit_decimal(arena, part_of(&sorted[i].use, part), 1));
    }
}
