/* metrics.h - /metrics, in Prometheus's text format. */
#pragma once

#include "ledger/ledger.h"
#include "serve/server.h"

struct metrics_source {
    const char *version;
    struct ledger *ledger;
};

/* Their context is a struct metrics_source. */
extern const struct route metrics_routes[];
