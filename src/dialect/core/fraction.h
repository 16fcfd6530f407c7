/* fraction.h - a pod's request for part of a GPU, and what a node offers to such requests. */
#pragma once

#include "engine/shape.h"
#include "format/doc.h"

/* Of a pod or a template. Leaves *fraction zeroed if it asks for none, or on failure. */
bool fraction_read(const struct doc *pod, struct fraction *fraction, struct error *err);
struct device_spec fraction_read_devices(const struct pairs *node_labels);
