#include "dialect/kueue/demands.h"

#include "dialect/units.h"

int64_t demand_steps(const char *resource)
{
    return str_equal(resource, "cpu") ? CPU_UNIT : 1;
}

bool demand_read(const struct doc *value, const char *resource, bool round_up, int64_t *amount,
                 struct error *err)
{
    const char *text = doc_scalar(value, "");
    total nanos;

    if (!text)
        return error_set(err, "expected a quantity such as 4, 500m or 16Gi, got %s",
                         doc_type_name(value));
    if (!quantity_parse(text, &nanos, err))
        return false;
    if (nanos < 0)
        return error_set(err, "'%.64s' is negative", text);
    nanos -= round_up ? 0 : nanos % (NANO / demand_steps(resource));
    return amount_from_nanos(nanos, demand_steps(resource), amount) ||
           error_set(err, "'%.64s' is too large", text);
}

const char *demand_quantity(struct arena *arena, const char *resource, total amount)
{
    bool bytes = str_equal(resource, "memory") || str_ends(resource, "storage") ||
                 str_starts(resource, "hugepages-");

    if (bytes || str_equal(resource, "cpu"))
        return unit_quantity(arena, bytes ? METER_MEMORY : METER_CPU, amount);
    return unit_decimal(arena, amount, 1);
}

unsigned demand_meters(const char *resource)
{
    bool gpu = str_ends(resource, "/gpu") || str_starts(resource, "nvidia.com/mig-");

    return (unsigned)gpu << METER_GPU | (unsigned)str_equal(resource, "cpu") << METER_CPU |
           (unsigned)str_equal(resource, "memory") << METER_MEMORY;
}

static void add(struct ticket_set *set, const char *resource, total amount, bool optional)
{
    size_t i = 0;

    while (i < set->demand_count && !str_equal(set->demands[i].resource, resource))
        i++;
    if (!amount)
        return;
    set->demand_count += i == set->demand_count;
    set->demands[i] = (struct demand){resource, amount_clamp(set->demands[i].amount + amount),
                                      optional, .meters = demand_meters(resource)};
}

static bool is_excluded(const struct doc *rules, const char *resource)
{
    DOC_EACH(prefix, doc_get(rules, "excludeResourcePrefixes")) {
        if (doc_is(prefix, DOC_STRING) && str_starts(resource, prefix->text))
            return true;
    }
    return false;
}

/* a x b / divisor, rounded up, and no more than AMOUNT_MAX. */
static total scaled(total a, total b, total divisor)
{
    total product;

    return __builtin_mul_overflow(a, b, &product)
               ? AMOUNT_MAX
               : amount_clamp(product / divisor + (product % divisor > 0));
}

static void transform(struct ticket_set *set, const struct ticket_set *inputs,
                      const struct demand *input, const struct doc *rule)
{
    total amount = input->amount;
    struct error unused;

    for (const struct demand *other = inputs->demands;
         other < inputs->demands + inputs->demand_count; other++) {
        if (str_equal(other->resource, doc_string(rule, "multiplyBy")))
            amount = scaled(amount, other->amount, demand_steps(other->resource));
    }
    DOC_EACH(output, doc_get(rule, "outputs")) {
        total factor;

        if (output->key && quantity_parse(str_or(doc_scalar(output, ""), ""), &factor, &unused))
            add(set, output->key,
                scaled(amount * demand_steps(output->key), factor,
                       (total)NANO * demand_steps(input->resource)),
                input->optional);
    }
}

void demands_of_request(struct arena *arena, const struct resources *request,
                        const struct doc *rules, struct ticket_set *set)
{
    const struct doc *transformations = doc_get(rules, "transformations");
    bool optional = str_equal(doc_string(rules, "quotaCheckStrategy"), "IgnoreUndeclared");
    size_t most = request->named_count + DIMENSION_COUNT;
    struct ticket_set inputs = {.demands = ARENA_NEW(arena, struct demand, most)};

    DOC_EACH(rule, transformations)
        most += doc_count(doc_get(rule, "outputs"));
    set->demands = ARENA_NEW(arena, struct demand, most);
    set->demand_count = 0;
    add(&inputs, "cpu", request->basic[METER_CPU], optional);
    add(&inputs, "memory", request->basic[METER_MEMORY], optional);
    for (size_t i = 0; i < request->named_count; i++)
        add(&inputs, request->named[i].name, request->named[i].amount, optional);
    for (const struct demand *input = inputs.demands; input < inputs.demands + inputs.demand_count;
         input++) {
        const struct doc *rule = doc_find(transformations, "input", input->resource);

        if (is_excluded(rules, input->resource))
            continue;
        transform(set, &inputs, input, rule);
        if (!str_equal(doc_string(rule, "strategy"), "Replace"))
            add(set, input->resource, input->amount, optional);
    }
    add(set, "pods", 1, true);
}

void demands_of_assignment(struct arena *arena, const struct doc *assignment, int64_t count,
                           struct ticket_set *set)
{
    const struct doc *usage = doc_get(assignment, "resourceUsage");

    set->demands = ARENA_NEW(arena, struct demand, doc_count(usage));
    set->demand_count = 0;
    DOC_EACH(value, doc_is(usage, DOC_OBJECT) && count > 0 ? usage : NULL) {
        const char *flavor = doc_string(doc_get(doc_get(assignment, "flavors"), value->key), "");
        struct error unused;
        int64_t amount;

        if (flavor && demand_read(value, value->key, true, &amount, &unused) && amount)
            set->demands[set->demand_count++] = (struct demand){
                value->key, (amount + count - 1) / count, false, flavor, demand_meters(value->key)};
    }
}
