/* node.h - a Node as the engine's facts. */
#pragma once

#include "engine/node.h"
#include "format/doc.h"

/* Fills all of `spec` but the labels, borrowing from the document. Fails if an amount is bad; the
 * node then offers none of that resource. */
bool node_read(struct arena *arena, const struct doc *node, struct node_spec *spec,
               struct error *err);
/* Equal for nodes that are equal to the scheduler, whatever their heartbeats say. */
uint64_t node_spec_hash(const struct node_spec *spec);
