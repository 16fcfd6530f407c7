/* domains.h - the domains of a topology, measured and ranked for the pods of one party. */
#pragma once

#include "engine/party.h"

/* The pods of one shape under a party. */
struct need {
    struct bid_part part;
    int64_t wanted; /* with those that wait beyond the minimum */
};

struct needs {
    VEC(struct need) list; /* the largest pods first */
    int64_t pods;
};

struct domain {
    struct scope scope;
    int nearness;
    int64_t room; /* for the largest pods */
    bool holds_needed, holds_wanted;
};

struct domains {
    VEC(struct domain) list;
};

struct needs needs_of(struct engine *engine, const struct party *party);
void needs_release(struct needs *needs);

/* The nodes of the scope, which may be NULL, that are in the topology. All that follows takes
 * scopes in a topology's order. */
struct scope scope_in_order_of(struct arena *arena, const struct topology *topology,
                               const struct scope *scope);
/* What the party may use of it at that level: with an anchor, only the anchor's domain. */
struct scope scope_of_party(const struct party *party, struct scope scope, int level);
/* Whether the nodes would hold the pods if they were empty. */
bool scope_is_large_enough(const struct scope *scope, const struct needs *needs);

/* The scope's domains at that level, the best first. `near` may be NULL. */
struct domains domains_of(const struct attempt *attempt, const struct scope *scope, int level,
                          const struct needs *needs, const struct node *near);
void domains_release(struct domains *domains);
/* Books up to so many pods in as few domains as it can, from that level down. Returns how many. */
int64_t domains_fill(struct attempt *attempt, struct bid_part part, const struct scope *scope,
                     int level, const struct node *near);
