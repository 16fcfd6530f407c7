/* forest.h - turns the parents that queues declare into one tree under `engine->top`.
 *
 * Nothing is trusted. A queue that is missing, on a cycle or unusable is marked with its fault, as
 * is all below it; those start no work, keep what runs, and affect no other queue. No walk
 * recurses, so a tree may have any depth. */
#pragma once

struct engine;

/* Rebuilds the tree and its sums, and has every share and every line looked at again. */
void forest_rebuild(struct engine *engine);
