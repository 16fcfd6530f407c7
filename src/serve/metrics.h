/* metrics.h - /metrics, in Prometheus's text format. */
#pragma once

#include "ledger/ledger.h"
#include "reconcile/metrics/series.h"
#include "serve/server.h"

struct metrics_source {
    const char *version;
    struct ledger *ledger;
    void *context;
    /* Adds the series of the process. Returns whether it decides: a standby leaves out those of the
     * cluster, which a sum over replicas would count twice. */
    bool (*scrape)(void *context, struct scrape *scrape);
};

/* Their context is a struct metrics_source. */
extern const struct route metrics_routes[];
