/* What each pod of a submission asks for. */
#include "dialect/core/fraction.h"
#include "dialect/runai/draft.h"
#include "dialect/units.h"

#define MIB_NANOS ((total)NANO << 20)
#define MB_NANOS ((total)NANO * 1000000)

enum {
    MOST_GPUS = 1024,
    LEAST_GPU_MEMORY_MB = 100
};

bool draft_read_size(const char *flag, const char *text, total *nanos, struct error *err)
{
    return (quantity_parse(text, nanos, err) && *nanos >= MIB_NANOS) ||
           error_set(err, "%s: expected a size with its unit, such as 512M or 8Gi, got '%.64s'",
                     flag, text);
}

static bool read_cores(const char *flag, const char *text, total *nanos, struct error *err)
{
    return (quantity_parse(text, nanos, err) && *nanos >= 0 && !strpbrk(text, "kKMGTPE")) ||
           error_set(err, "%s: expected a number of cores, such as 4 or 0.5, got '%.64s'", flag,
                     text);
}

static void put_amount(struct draft *draft, const char *list, const char *name, const char *amount)
{
    struct arena *arena = draft->arena;

    if (amount)
        doc_put_string(
            arena,
            doc_put_object(arena, doc_put_object(arena, draft->container, "resources"), list), name,
            amount);
}

static bool write_range(struct draft *draft, const char *name, const char *request,
                        const char *limit,
                        bool (*read)(const char *, const char *, total *, struct error *),
                        struct error *err)
{
    const char *flag = arena_printf(draft->arena, "--%s", name),
               *limit_flag = arena_printf(draft->arena, "--%s-limit", name);
    total least = 0, most = 0;

    if ((request && !read(flag, request, &least, err)) ||
        (limit && !read(limit_flag, limit, &most, err)))
        return false;
    if (limit && most < least)
        return error_set(err, "%s %.64s is less than %s %.64s", limit_flag, limit, flag, request);
    put_amount(draft, "requests", name, request);
    put_amount(draft, "limits", name, limit);
    return true;
}

/* Whole GPUs, or less than one. */
static bool read_gpus(const char *flag, const char *text, total *nanos, struct error *err)
{
    return (!text[strspn(text, "0123456789.")] && quantity_parse(text, nanos, err) &&
            *nanos <= (total)MOST_GPUS * NANO &&
            (*nanos % NANO == 0 || (*nanos < NANO && *nanos >= NANO / GPU_UNIT))) ||
           error_set(err,
                     "%s: expected a whole number of GPUs up to %d, or a fraction below 1 such as "
                     "0.5, got '%.64s'",
                     flag, MOST_GPUS, text);
}

/* The flag is a size, or a bare number of MB as in Run:ai's annotation. Ours counts MiB. */
static bool read_gpu_memory(const char *text, int64_t *mib, struct error *err)
{
    total nanos;
    bool sound = quantity_parse(text, &nanos, err);

    if (sound && !text[strspn(text, "0123456789")] && nanos <= MB_NANOS)
        nanos *= 1000000;
    if (!sound || nanos < LEAST_GPU_MEMORY_MB * MB_NANOS || nanos > DEVICE_MAX_MIB * MIB_NANOS)
        return error_set(err, "--gpu-memory: expected from 100M to 1Ti, such as 8G, got '%.64s'",
                         text);
    *mib = (int64_t)((nanos + MIB_NANOS - 1) / MIB_NANOS);
    return true;
}

static bool write_part(struct draft *draft, const char *key, const char *amount, int64_t devices,
                       struct error *err)
{
    if (draft->wish->destination == TO_LOCAL_QUEUE)
        return error_set(err, "LocalQueue '%s' counts whole GPUs only; ask for --gpu 1",
                         draft->wish->queue);
    if (devices < 1 || devices > FRACTION_MAX_DEVICES)
        return error_set(err, "--gpu: a pod can have a part of 1 to %d GPUs, not %lld",
                         FRACTION_MAX_DEVICES, (long long)devices);
    draft_set_meta(draft, draft->template, "annotations", key, amount);
    if (devices > 1)
        draft_set_meta(draft, draft->template, "annotations", FRACTION_DEVICES_ANNOTATION,
                       arena_printf(draft->arena, "%lld", (long long)devices));
    return true;
}

static bool write_gpus(struct draft *draft, struct error *err)
{
    struct arena *arena = draft->arena;
    const struct submission *wish = draft->wish;
    total gpus = wish->gpu_portion ? NANO : 0, portion = NANO;
    int64_t mib;

    if (wish->gpu_memory && wish->gpus)
        return error_set(err, "--gpu-memory does not go with --gpu");
    if (wish->gpu_memory)
        return read_gpu_memory(wish->gpu_memory, &mib, err) &&
               write_part(draft, FRACTION_MEMORY_ANNOTATION,
                          arena_printf(arena, "%lld", (long long)mib), 1, err);
    if ((wish->gpus && !read_gpus("--gpu", wish->gpus, &gpus, err)) ||
        (wish->gpu_portion &&
         !read_gpus("--gpu-portion-request", wish->gpu_portion, &portion, err)))
        return false;
    if (wish->gpu_portion && (!portion || portion > NANO || gpus % NANO))
        return error_set(err, "--gpu-portion-request takes a fraction up to 1, and --gpu then says "
                              "of how many GPUs");
    if (gpus % NANO) {
        portion = gpus;
        gpus = NANO;
    }
    if (portion < NANO)
        return write_part(draft, FRACTION_ANNOTATION, unit_decimal(arena, portion, NANO),
                          (int64_t)(gpus / NANO), err);
    draft->whole_gpus = (int64_t)(gpus / NANO);
    if (gpus)
        put_amount(draft, "limits", NVIDIA_GPU, unit_decimal(arena, gpus, NANO));
    return true;
}

bool draft_write_resources(struct draft *draft, struct error *err)
{
    const struct submission *wish = draft->wish;

    return write_gpus(draft, err) &&
           write_range(draft, "cpu", wish->cpu, wish->cpu_limit, read_cores, err) &&
           write_range(draft, "memory", wish->memory, wish->memory_limit, draft_read_size, err);
}
