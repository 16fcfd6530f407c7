#include "engine/usage.h"

static void use_add(struct use *use, struct use part)
{
    use->allocated += part.allocated;
    use->non_preemptible += part.non_preemptible;
    use->requested += part.requested;
    use->heading += part.heading;
    use->firm += part.firm;
    use->coming += part.coming;
}

static bool use_equal(struct use a, struct use b)
{
    return a.allocated == b.allocated && a.non_preemptible == b.non_preemptible &&
           a.requested == b.requested && a.heading == b.heading && a.firm == b.firm &&
           a.coming == b.coming;
}

static struct use use_of(total amount, struct charge charge)
{
    return (struct use){amount * charge.allocated, amount * charge.non_preemptible,
                        amount * charge.requested, amount * charge.heading,
                        amount * charge.firm,      amount * charge.coming};
}

static struct named_use *find(const struct usage *usage, const char *name)
{
    VEC_EACH(entry, &usage->named) {
        if (entry->name == name)
            return entry;
    }
    return NULL;
}

static void add_named(struct interns *names, struct usage *usage, const char *name, struct use part)
{
    struct named_use *entry = find(usage, name);

    if (!entry) {
        VEC_PUSH(&usage->named, {.name = intern(names, name)});
        entry = &VEC_LAST(&usage->named);
    }
    use_add(&entry->use, part);
    if (use_equal(entry->use, (struct use){0})) {
        intern_drop(names, name);
        VEC_SWAP_REMOVE(&usage->named, entry);
    }
}

static total rounded_up(total dust)
{
    /* Dividing 128 bits is slow, and a trial does this for every victim. */
    if (dust <= AMOUNT_MAX)
        return dust > 0 ? ((int64_t)dust + GPU_DUST - 1) / GPU_DUST : 0;
    return (dust + GPU_DUST - 1) / GPU_DUST;
}

struct use usage_shared_gpus(const struct usage *usage)
{
    struct use exact = usage->shares;

    return (struct use){rounded_up(exact.allocated), rounded_up(exact.non_preemptible),
                        rounded_up(exact.requested), rounded_up(exact.heading),
                        rounded_up(exact.firm),      rounded_up(exact.coming)};
}

static struct use negated(struct use use)
{
    return (struct use){-use.allocated, -use.non_preemptible, -use.requested, -use.heading,
                        -use.firm,      -use.coming};
}

static void add_shares(struct usage *usage, struct use part)
{
    use_add(&usage->meters[METER_GPU], negated(usage_shared_gpus(usage)));
    use_add(&usage->shares, part);
    use_add(&usage->meters[METER_GPU], usage_shared_gpus(usage));
}

void usage_charge_meters(struct usage *usage, const struct resources *request, struct charge charge)
{
    METER_EACH(meter) {
        if (meter == METER_GPU && request->fractional)
            add_shares(usage,
                       use_of((total)request->basic[meter] * GPU_DUST + request->gpu_dust, charge));
        else if (request->basic[meter])
            use_add(&usage->meters[meter], use_of(request->basic[meter], charge));
    }
}

void usage_charge(struct interns *names, struct usage *usage, const struct resources *request,
                  struct charge charge)
{
    usage_charge_meters(usage, request, charge);
    for (size_t i = 0; i < request->named_count; i++)
        add_named(names, usage, request->named[i].name, use_of(request->named[i].amount, charge));
    usage->requested_gpu_mib += (total)request->gpu_mib * charge.requested;
    usage->running += charge.running;
    usage->waiting += charge.waiting;
}

void usage_add(struct interns *names, struct usage *usage, const struct usage *part)
{
    METER_EACH(meter)
        use_add(&usage->meters[meter], part->meters[meter]);
    use_add(&usage->meters[METER_GPU], negated(usage_shared_gpus(part)));
    add_shares(usage, part->shares);
    VEC_EACH(entry, &part->named)
        add_named(names, usage, entry->name, entry->use);
    usage->requested_gpu_mib += part->requested_gpu_mib;
    usage->running += part->running;
    usage->waiting += part->waiting;
}

bool usage_equal(const struct usage *a, const struct usage *b)
{
    METER_EACH(meter) {
        if (!use_equal(a->meters[meter], b->meters[meter]))
            return false;
    }
    VEC_EACH(entry, &a->named) {
        const struct named_use *other = find(b, entry->name);

        if (!other || !use_equal(entry->use, other->use))
            return false;
    }
    return use_equal(a->shares, b->shares) && a->named.count == b->named.count &&
           a->requested_gpu_mib == b->requested_gpu_mib && a->running == b->running &&
           a->waiting == b->waiting;
}

void usage_clear(struct interns *names, struct usage *usage)
{
    VEC_EACH(entry, &usage->named)
        intern_drop(names, entry->name);
    VEC_RELEASE(&usage->named);
    *usage = (struct usage){0};
}
