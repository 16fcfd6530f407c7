#include "client/records.h"

#include "base/duration.h"
#include "dialect/units.h"

void record_put_amount(struct arena *arena, struct doc *record, const char *key, enum meter meter,
                       total amount)
{
    if (amount != AMOUNT_UNLIMITED)
        doc_put(arena, record, key, DOC_NUMBER, unit_decimal(arena, amount, unit_of(meter)->steps));
}

total quantity_amount(const struct doc *quantity, enum meter meter)
{
    struct error ignored;
    total nanos;

    return quantity_parse(str_or(doc_scalar(quantity, ""), "0"), &nanos, &ignored)
               ? nanos / (NANO / unit_of(meter)->steps)
               : 0;
}

const char *age_words(struct arena *arena, int64_t ms)
{
    static const struct {
        int64_t ms;
        char letter;
    } units[] = {{DAY_MS, 'd'}, {HOUR_MS, 'h'}, {MINUTE_MS, 'm'}, {SECOND_MS, 's'}};
    size_t unit = 0;

    while (unit + 1 < ARRAY_LEN(units) && ms < 2 * units[unit].ms)
        unit++;
    return arena_printf(arena, "%lld%c", (long long)(GREATER(ms, 0) / units[unit].ms),
                        units[unit].letter);
}

const char *duration_words(struct arena *arena, int64_t ms)
{
    SCOPED(text) struct text words = {0};

    duration_add(&words, GREATER(ms - ms % SECOND_MS, 0));
    return arena_strdup(arena, text_string(&words));
}
