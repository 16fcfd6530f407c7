#include "reconcile/metrics/series.h"

#include <math.h>

#define KUEUE_PREFIX "kueue_"

/* From a pod that starts at once to one that waits for days. */
static const double bounds[] = {0.1,   1,     2.5,   5,     10,     20,      40,
                                80,    160,   320,   640,   1280,   2560,    5120,
                                10240, 20480, 40960, 86400, 259200, INFINITY};

struct count {
    enum metric metric;
    bool local;
    double sum;
    char *key;          /* its family, and then its labels */
    const char *labels; /* as they are written */
    int64_t buckets[];  /* of a histogram */
};

struct counts {
    struct map by_key;
    VEC(struct count *) list;
};

static void add_label(struct text *out, const char *name, size_t length, const char *value)
{
    text_add(out, out->length ? "," : "");
    text_add_bytes(out, name, length);
    text_add(out, "=\"");
    for (const char *c = str_or(value, ""); *c; c++) {
        if (strchr("\\\"\n", *c))
            text_add_char(out, '\\');
        text_add_char(out, (char)(*c == '\n' ? 'n' : *c));
    }
    text_add_char(out, '"');
}

static void add_named_label(struct text *out, const char *name, const char *value)
{
    add_label(out, name, strlen(name), value);
}

static void add_labels(struct text *out, struct series_name name)
{
    const struct family *family = &families[name.metric];
    const char *const *value = name.labels;

    if (family->twinned)
        add_named_label(out, name.namespace ? "name" : "cluster_queue", name.queue);
    if (name.namespace)
        add_named_label(out, "namespace", name.namespace);
    for (const char *label = family->labels; *label; label += strspn(label, " ")) {
        add_label(out, label, strcspn(label, " "), *value++);
        label += strcspn(label, " ");
    }
    if (str_starts(family->name, KUEUE_PREFIX))
        add_named_label(out, "replica_role", "leader");
}

static struct count *count_for(struct counts **all, enum metric metric, bool local,
                               const char *labels)
{
    if (!*all)
        *all = NEW(struct counts);

    struct counts *counts = *all;
    AUTO_FREE char *key = str_printf("%d %s", metric, labels);
    struct count *count = map_get(&counts->by_key, key);
    size_t buckets = families[metric].type == TYPE_HISTOGRAM ? ARRAY_LEN(bounds) : 0;

    if (count)
        return count;
    count = xcalloc(1, sizeof(*count) + buckets * sizeof(int64_t));
    count->metric = metric;
    count->local = local;
    count->key = STEAL(key);
    count->labels = strchr(count->key, ' ') + 1;
    map_put(&counts->by_key, count->key, count);
    VEC_PUSH(&counts->list, count);
    return count;
}

void counts_add(struct counts **counts, struct series_name name, double value)
{
    SCOPED(text) struct text labels = {0};

    add_labels(&labels, name);

    struct count *count =
        count_for(counts, name.metric, name.namespace != NULL, text_string(&labels));

    /* Clocks differ. */
    value = GREATER(value, 0);
    count->sum += value;
    for (size_t i = 0; families[name.metric].type == TYPE_HISTOGRAM && i < ARRAY_LEN(bounds); i++)
        count->buckets[i] += value <= bounds[i];
}

void counts_merge(struct counts **counts, const struct counts *more)
{
    for (size_t i = 0; more && i < more->list.count; i++) {
        const struct count *count = more->list.items[i];

        count_for(counts, count->metric, count->local, count->labels)->sum += count->sum;
    }
}

void counts_free(struct counts *counts)
{
    if (!counts)
        return;
    VEC_EACH(count, &counts->list) {
        free((*count)->key);
        free(*count);
    }
    VEC_RELEASE(&counts->list);
    map_release(&counts->by_key);
    free(counts);
}

static void add_name(struct text *out, enum metric metric, bool local)
{
    text_add(out, local ? KUEUE_PREFIX "local_queue_" : "");
    text_add(out, families[metric].name + (local ? strlen(KUEUE_PREFIX) : 0));
}

static void add_number(struct text *out, double value)
{
    if (isinf(value))
        text_add(out, "+Inf");
    else
        text_printf(out, "%.15g", value);
}

static void add_sample(struct scrape *scrape, enum metric metric, bool local, const char *suffix,
                       const char *labels, double value)
{
    struct text *out = &scrape->samples[metric][local];

    add_name(out, metric, local);
    text_printf(out, "%s%s%s%s ", suffix, *labels ? "{" : "", labels, *labels ? "}" : "");
    add_number(out, value);
    text_add_char(out, '\n');
}

void scrape_gauge(struct scrape *scrape, struct series_name name, double value)
{
    SCOPED(text) struct text labels = {0};

    add_labels(&labels, name);
    add_sample(scrape, name.metric, name.namespace != NULL, "", text_string(&labels), value);
}

static void scrape_histogram(struct scrape *scrape, const struct count *count)
{
    int64_t all = count->buckets[ARRAY_LEN(bounds) - 1];

    for (size_t i = 0; i < ARRAY_LEN(bounds); i++) {
        SCOPED(text) struct text labels = {0};

        text_printf(&labels, "%s,le=\"", count->labels);
        add_number(&labels, bounds[i]);
        text_add_char(&labels, '"');
        add_sample(scrape, count->metric, count->local, "_bucket", labels.bytes,
                   (double)count->buckets[i]);
    }
    add_sample(scrape, count->metric, count->local, "_sum", count->labels, count->sum);
    add_sample(scrape, count->metric, count->local, "_count", count->labels, (double)all);
}

bool scrape_is_first_of(struct scrape *scrape, const char *cohort, bool as_kueue)
{
    bool first = !map_get(&scrape->cohorts[as_kueue], cohort);

    if (first)
        map_put(&scrape->cohorts[as_kueue], cohort, scrape);
    return first;
}

void scrape_counts(struct scrape *scrape, const struct counts *counts)
{
    for (size_t i = 0; counts && i < counts->list.count; i++) {
        const struct count *count = counts->list.items[i];

        if (families[count->metric].type == TYPE_HISTOGRAM)
            scrape_histogram(scrape, count);
        else
            add_sample(scrape, count->metric, count->local, "", count->labels, count->sum);
    }
}

void scrape_write(struct text *out, const struct scrape *scrape)
{
    static const char *const types[] = {"gauge", "counter", "untyped", "histogram"};

    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        for (int local = 0; local < 2; local++) {
            if (!scrape->samples[metric][local].length)
                continue;
            text_add(out, "# HELP ");
            add_name(out, metric, local);
            text_printf(out, " %s\n# TYPE ", families[metric].help);
            add_name(out, metric, local);
            text_printf(out, " %s\n", types[families[metric].type]);
            text_add(out, scrape->samples[metric][local].bytes);
        }
    }
}

void scrape_release(struct scrape *scrape)
{
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        text_release(&scrape->samples[metric][0]);
        text_release(&scrape->samples[metric][1]);
    }
    map_release(&scrape->cohorts[0]);
    map_release(&scrape->cohorts[1]);
}
