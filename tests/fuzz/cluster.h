/* cluster.h - shards with no API server behind them. */
#pragma once

#include "harness.h"
#include "reconcile/shards/shards.h"

/* They have listed every kind, and found nothing. */
struct shards *fuzz_shards_new(void);
/* Decides, and answers its writes: with success, unless the answer would have to hold the object.
 */
void fuzz_settle(struct shards *shards, int64_t now_ms);
/* Adds what the API server gives every object. NULL for one that it would not store. */
const struct kind *fuzz_store(struct arena *arena, struct doc *object);
