/* crowd.h - rules about which pods lie together.
 *
 * A crowd is a named set of pods, and a shape says which it belongs to. A rule counts the members
 * of one crowd in the node's domain: the nodes that agree with it on some label. The counts follow
 * every booking, trials included, so the pods of one gang see each other. */
#pragma once

#include "base/map.h"
#include "engine/constraint.h"

/* The two domains that no label names. */
#define DOMAIN_NODE "/node"
#define DOMAIN_CLUSTER "/cluster"

enum rule_kind {
    /* A member must be in the domain, unless there is none anywhere and the pod is one itself.
     * With REFUSAL_VOLUME_APART the rule is judged by itself, and not with the shape's other rules
     * to join; and the nodes that lack the label are one more domain. */
    RULE_JOIN,
    RULE_AVOID, /* none may be */
    /* With the pod, the domain may have `amount` more members than the emptiest. */
    RULE_SPREAD,
    /* These two refuse no node. */
    RULE_LEAN, /* each member in the domain is worth `amount`, which may be negative */
    RULE_THIN, /* the fewer members in the domain, the better */
};

struct rule_spec {
    enum rule_kind kind;
    const char *crowd, *domain;
    enum refusal refusal; /* that a node which breaks it gives */
    /* Spreading counts only the nodes that have every label that the pod spreads over, and: */
    bool heeds_selector, heeds_taints;
    int64_t amount;
    int64_t
        least_domains; /* to spread over; with fewer, the emptiest counts as having no members */
};

struct rule {
    struct rule_spec spec;
    struct tally *tally;
    bool of_own_crowd;
};

struct crowd {
    char *name;
    size_t users;
    struct list tallies;
    struct link stirred;
};

/* The members of a crowd on one node. */
struct presence {
    struct crowd *crowd;
    int booked[BOOKING_COUNT];
};

struct shape;

/* For shape.c. The shape has its constraint, and the arrays are its own. */
void crowds_attach(struct engine *engine, struct shape *shape, const char *const *crowds,
                   const struct rule_spec *rules);
void crowds_detach(struct engine *engine, struct shape *shape);
/* For node.c. */
void crowds_book(struct node *node, const struct shape *shape, enum booking booking, int sign);

enum refusal rules_refusal(const struct shape *shape, const struct node *node, enum view view);
/* Only by the rules to avoid, which hold whichever pod came first. */
bool rules_keep_out(const struct shape *shape, const struct node *node);
/* The sum over the shape's rules of one of the two kinds that refuse no node; more is better. */
int64_t rules_liking(const struct shape *shape, const struct node *node, enum rule_kind kind);
/* NULL if the node is in none. */
const char *rule_domain(const struct rule_spec *rule, const struct node *node);

/* Says that a pod of that shape really came, went or began to leave. */
void crowds_stir(struct engine *engine, const struct shape *shape);
/* Whether its rules may judge some node differently since crowds_calm. */
bool rules_are_stirred(const struct engine *engine, const struct shape *shape);
void crowds_calm(struct engine *engine);

/* Recounts the nodes' presences from the pods, and every tally from those. */
bool crowds_check(struct engine *engine, struct error *err);
