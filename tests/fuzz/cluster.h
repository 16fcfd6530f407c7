/* cluster.h - a reconciler with no API server behind it. */
#pragma once

#include "harness.h"
#include "reconcile/reconciler.h"

/* One that has listed every kind, and found nothing. */
struct reconciler *fuzz_reconciler_new(void);
/* Decides, and answers its writes: with success, unless the answer would have to hold the object.
 */
void fuzz_settle(struct reconciler *reconciler, int64_t now_ms);
/* Adds what the API server gives every object. NULL for one that it would not store. */
const struct kind *fuzz_store(struct arena *arena, struct doc *object);
