/* party.h - a bid's pods as a tree of parties, each of which may wish to lie in one domain.
 *
 * The subgroups of a gang and the sets, groups and slices of a ticket all become parties, so that
 * one search (layout.h) serves both. */
#pragma once

#include "engine/attempt.h"
#include "engine/ticket.h"

struct party_part {
    struct bid_part part;
    size_t order;             /* of its assignments in the plan */
    const int64_t *positions; /* for a ticket, of each pod; else NULL */
    struct party_part *next;
};

struct party {
    const char *name;          /* or NULL */
    struct topology *topology; /* NULL if it has no wish */
    int required, preferred;   /* levels, or LEVEL_NONE */
    const struct node *anchor; /* of one of its pods that has a node already, or NULL */
    struct party_part *parts;
    struct party *first_child, *last_child, *next_sibling;
};

struct party_tree {
    struct party *root; /* NULL if nothing in the bid has a wish */
    const struct workload *workload;
    struct arena arena;
};

/* Fails if a wish cannot be met on any nodes. */
bool party_tree_build(struct engine *engine, const struct bid *bid, struct party_tree *tree,
                      struct misfit *misfit);
void party_tree_release(struct party_tree *tree);

/* Whether the workload's pods may lie only where a layout puts them. */
bool workload_is_laid_out(const struct engine *engine, const struct workload *workload);
