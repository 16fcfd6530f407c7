/* series.h - samples, and Prometheus's text format.
 *
 * Gauges are read off the state at each scrape. Counters and histograms are kept with the object
 * that they are about, so both kinds of series go when that does. */
#pragma once

#include "base/map.h"
#include "base/text.h"
#include "base/vec.h"
#include "reconcile/metrics/families.h"

/* The values of a family's labels, in order; NULL reads as "". */
#define LABELS(...) ((const char *const[]){__VA_ARGS__})

struct series_name {
    enum metric metric;
    const char *const *labels;
    /* Of a twinned family: the queue, with a namespace if it is a LocalQueue. */
    const char *queue, *namespace;
};

struct counts;

/* Adds to a counter, or observes seconds in a histogram. Makes *counts if it is NULL. */
void counts_add(struct counts **counts, struct series_name name, double value);
/* Adds all of `more`, which may be NULL and holds no histogram. */
void counts_merge(struct counts **counts, const struct counts *more);
/* Accepts NULL. */
void counts_free(struct counts *counts);

/* The samples of one scrape, by family. Zeroed, it is empty. */
struct scrape {
    struct text samples[METRIC_COUNT][2]; /* the second for a twin's LocalQueues */
    struct map cohorts[2];                /* see scrape_is_first_of */
};

void scrape_gauge(struct scrape *scrape, struct series_name name, double value);
/* A cohort that needs no object may have the same name in two pools, and a series must not repeat.
 * Asked once for allot's series and once for Kueue's. Borrows the name. */
bool scrape_is_first_of(struct scrape *scrape, const char *cohort, bool as_kueue);
void scrape_counts(struct scrape *scrape, const struct counts *counts);
void scrape_write(struct text *out, const struct scrape *scrape);
void scrape_release(struct scrape *scrape);
