/* metrics.h - /metrics, in Prometheus's text format. */
#pragma once

#include "ledger/ledger.h"
#include "reconcile/metrics/series.h"
#include "serve/server.h"

struct metrics_source {
    const char *version;
    struct ledger *ledger;
    void *context;
    void (*scrape)(void *context, struct scrape *scrape); /* adds the series of the process */
    /* Or NULL. A shadow's view of the cluster holds what never happened, and is left out. */
    const struct shadow_report *shadow;
};

/* Their context is a struct metrics_source. */
extern const struct route metrics_routes[];
