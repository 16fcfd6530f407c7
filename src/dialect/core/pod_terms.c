#include "dialect/core/pod_terms.h"

#include "dialect/core/affinity.h"
#include "dialect/core/meta.h"

struct reading {
    struct arena *arena;
    const struct doc *pod;
    const char *namespace;
    struct pod_terms terms;
};

/* The API server adds these to a Pod's selector as it is created, but not to a template's. */
static void add_own_labels(const struct reading *reading, const struct doc *term, const char *field,
                           enum match_operator match, struct selector *selector)
{
    const struct doc *keys = doc_get(term, field);

    if (!doc_first(keys))
        return;

    struct requirement *all =
        ARENA_NEW(reading->arena, struct requirement, selector->count + doc_count(keys));

    for (size_t i = 0; i < selector->count; i++)
        all[i] = selector->requirements[i];
    selector->requirements = all;
    DOC_EACH(entry, keys) {
        const char *key = str_or(doc_string(entry, ""), ""), *value = meta_label(reading->pod, key);

        if (!value || doc_find(doc_at(term, "labelSelector.matchExpressions"), "key", key))
            continue;
        all[selector->count] = requirement_equal_to(reading->arena, key, value);
        all[selector->count++].match = match;
    }
}

static struct pod_test read_test(const struct reading *reading, const struct doc *term)
{
    struct arena *arena = reading->arena;
    const struct doc *names = doc_get(term, "namespaces"),
                     *labelled = doc_get(term, "namespaceSelector");
    struct pod_test test = {
        affinity_read_label_selector(arena, doc_get(term, "labelSelector")),
        selector_of_one(arena, doc_first(names) || labelled
                                   ? requirement_one_of(arena, NULL, names)
                                   : requirement_equal_to(arena, NULL, reading->namespace)),
        affinity_read_label_selector(arena, labelled),
    };

    add_own_labels(reading, term, "matchLabelKeys", MATCH_IN, &test.labels);
    add_own_labels(reading, term, "mismatchLabelKeys", MATCH_NOT_IN, &test.labels);
    return test;
}

/* No label begins with a slash, and the engine's own domains do. */
static const char *domain_of(const struct doc *term)
{
    const char *key = str_or(doc_string(term, "topologyKey"), "");

    return *key == '/' ? "" : key;
}

static struct pod_test *add_term(struct reading *reading, const struct doc *term,
                                 struct rule_spec rule)
{
    struct pod_test *test = ARENA_NEW(reading->arena, struct pod_test, 1);

    *test = read_test(reading, term);
    rule.domain = domain_of(term);
    reading->terms.items[reading->terms.count++] = (struct pod_term){rule, test, 1};
    return test;
}

/* The pod to be joined must pass every term at once. */
static void read_required_affinity(struct reading *reading, const struct doc *list)
{
    size_t count = doc_count(list), done = 0;
    struct pod_test *tests = ARENA_NEW(reading->arena, struct pod_test, count);

    DOC_EACH(term, list) {
        tests[done++] = read_test(reading, term);
        reading->terms.items[reading->terms.count++] = (struct pod_term){
            {RULE_JOIN, .domain = domain_of(term), .refusal = REFUSAL_AFFINITY}, tests, count};
    }
}

static void read_preferred(struct reading *reading, const struct doc *list, int sign)
{
    DOC_EACH(entry, list)
        add_term(reading, doc_get(entry, "podAffinityTerm"),
                 (struct rule_spec){RULE_LEAN, .amount = sign * affinity_read_weight(entry)});
}

static void read_spread(struct reading *reading, const struct doc *entry)
{
    bool soft = str_equal(doc_string(entry, "whenUnsatisfiable"), "ScheduleAnyway");
    struct pod_test *test = add_term(
        reading, entry,
        (struct rule_spec){
            soft ? RULE_THIN : RULE_SPREAD, .refusal = REFUSAL_SPREAD,
            .amount = doc_int(entry, "maxSkew", 1),
            .heeds_selector = !str_equal(doc_string(entry, "nodeAffinityPolicy"), "Ignore"),
            .heeds_taints = str_equal(doc_string(entry, "nodeTaintsPolicy"), "Honor"),
            .least_domains = doc_int(entry, "minDomains", 1)});

    /* Unlike elsewhere, an empty selector counts no pod. */
    if (!test->labels.count)
        test->labels = affinity_read_label_selector(reading->arena, NULL);
}

struct pod_terms pod_terms_read(struct arena *arena, const struct doc *pod, const char *namespace)
{
    const struct doc *spec = doc_get(pod, "spec"), *affinity = doc_get(spec, "affinity");
    const struct doc *toward = doc_get(affinity, "podAffinity"),
                     *away = doc_get(affinity, "podAntiAffinity");
    const struct doc *joined = doc_get(toward, AFFINITY_REQUIRED),
                     *avoided = doc_get(away, AFFINITY_REQUIRED);
    const struct doc *liked = doc_get(toward, AFFINITY_PREFERRED),
                     *disliked = doc_get(away, AFFINITY_PREFERRED);
    const struct doc *spreads = doc_get(spec, "topologySpreadConstraints");
    size_t count = doc_count(joined) + doc_count(avoided) + doc_count(liked) + doc_count(disliked) +
                   doc_count(spreads);

    if (!count)
        return (struct pod_terms){0};

    struct reading reading = {arena, pod, namespace, {ARENA_NEW(arena, struct pod_term, count)}};

    read_required_affinity(&reading, joined);
    DOC_EACH(term, avoided)
        add_term(&reading, term, (struct rule_spec){RULE_AVOID, .refusal = REFUSAL_ANTI_AFFINITY});
    read_preferred(&reading, liked, 1);
    read_preferred(&reading, disliked, -1);
    DOC_EACH(entry, spreads)
        read_spread(&reading, entry);
    return reading.terms;
}
