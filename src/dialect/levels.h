/* levels.h - reading a Topology object, KAI's or Kueue's. They differ only in KAI's aliases. */
#pragma once

#include "dialect/remarks.h"
#include "engine/topology.h"

#define HOSTNAME_LABEL "kubernetes.io/hostname"

/* Borrows from the document. */
struct levels {
    struct topology_level items[TOPOLOGY_MAX_LEVELS];
    size_t count; /* 0 if the remarks hold an error */
};

struct levels levels_read(const struct doc *topology, bool with_aliases, struct remarks *remarks);
