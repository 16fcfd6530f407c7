/* metrics.h - /metrics, in Prometheus's text format. */
#pragma once

#include "serve/server.h"

struct metrics_source {
    const char *version;
};

/* Their context is a struct metrics_source. */
extern const struct route metrics_routes[];
