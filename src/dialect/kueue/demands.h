/* demands.h - what a pod is charged in a ClusterQueue: millicores, and whole units of the rest. */
#pragma once

#include "engine/ticket.h"
#include "format/doc.h"

/* Rounds up for a request, and down for a quota. Fails for anything but a quantity from 0 up. */
bool demand_read(const struct doc *value, const char *resource, bool round_up, int64_t *amount,
                 struct error *err);
/* As a Kubernetes quantity. */
const char *demand_quantity(struct arena *arena, const char *resource, total amount);
unsigned demand_meters(const char *resource);
/* How many of an amount make one core, byte or device. */
int64_t demand_steps(const char *resource);

/* Fills the set's demands from a pod's request. `rules` is the `resources` of a Configuration, or
 * NULL. */
void demands_of_request(struct arena *arena, const struct resources *request,
                        const struct doc *rules, struct ticket_set *set);
/* Fills the set's demands from a pod set assignment of that many pods. */
void demands_of_assignment(struct arena *arena, const struct doc *assignment, int64_t count,
                           struct ticket_set *set);
