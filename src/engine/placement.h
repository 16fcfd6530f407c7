/* placement.h - finding nodes for a bid. Nothing here leaves a trace on the ledger. */
#pragma once

#include "engine/attempt.h"

/* Checks the queues, and then finds a node for every pod. */
bool placement_plan(struct engine *engine, const struct bid *bid, enum view view,
                    struct plan *plan);
