/* pod_terms.h - what a pod says about other pods: affinity, anti-affinity and topology spread. */
#pragma once

#include "engine/crowd.h"
#include "format/doc.h"

struct pod_test {
    struct selector labels;
    struct selector named_namespaces, labelled_namespaces; /* either may pass */
};

/* A rule about the pods that pass all the tests. Its crowd is left for the caller to name. */
struct pod_term {
    struct rule_spec rule;
    const struct pod_test *tests;
    size_t test_count;
};

struct pod_terms {
    struct pod_term *items;
    size_t count;
};

/* Of a pod or a template. Borrows from the document. */
struct pod_terms pod_terms_read(struct arena *arena, const struct doc *pod, const char *namespace);
