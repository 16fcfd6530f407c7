/* amount.h - exact amounts: Kubernetes quantities in, integers of one unit per resource out.
 *
 * One amount is at most AMOUNT_MAX. Sums of amounts are `total`s, whose 128 bits cannot wrap for
 * any number of objects that fits in memory. */
#pragma once

#include "base/error.h"
#include "base/text.h"

__extension__ typedef __int128 total;

#define AMOUNT_MAX ((int64_t)1 << 62)
#define AMOUNT_UNLIMITED INT64_MAX
/* A parsed quantity counts billionths, the finest step that Kubernetes keeps. */
#define NANO 1000000000

/* Reads "500m", "1.5Gi", "1e3" or a bare number, rounding away from zero. Fails beyond
 * AMOUNT_MAX whole units. */
bool quantity_parse(const char *text, total *nanos, struct error *err);

/* Converts a non-negative quantity to an amount with `per_unit` steps to the unit (1000 for
 * millicores), rounding up. False beyond AMOUNT_MAX. */
bool amount_from_nanos(total nanos, int64_t per_unit, int64_t *amount);

/* The nearest value within -AMOUNT_MAX..AMOUNT_MAX. */
static inline int64_t amount_clamp(total value)
{
    return value > AMOUNT_MAX ? AMOUNT_MAX : value < -AMOUNT_MAX ? -AMOUNT_MAX : (int64_t)value;
}

/* Adds value / per_unit as an exact decimal, such as "0.25". `per_unit` is a power of ten. */
void amount_add_decimal(struct text *out, total value, int64_t per_unit);
/* Adds value / per_unit as a Kubernetes quantity, such as "4" or "500m". */
void amount_add_quantity(struct text *out, total value, int64_t per_unit);
/* Adds bytes as an exact Kubernetes quantity, such as "8Gi" or "8192M". */
void amount_add_bytes(struct text *out, total bytes);
/* Adds bytes for a person: "8Gi", or "7.63Gi" where that is not exact. */
void amount_add_rounded_bytes(struct text *out, total bytes);
