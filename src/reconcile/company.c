#include "reconcile/company.h"

#include "reconcile/state.h"

#include <stdio.h>

enum {
    CROWD_NAME_BYTES = 24
};

/* A list that is found by name, and lives while it has entries. */
struct roster {
    char *name;
    struct list entries;
};

struct selection {
    char crowd[CROWD_NAME_BYTES];
    struct arena arena;
    struct text key;
    struct pod_test *tests;
    size_t test_count, users;
    bool spares_terminating;
    struct list echoes;
    struct link anchored, stale;
};

struct echo {
    char crowd[CROWD_NAME_BYTES];
    struct rule_spec rule;
    size_t users;
    struct link link;
};

struct carried_term {
    struct selection *selection;
    struct echo *echo;     /* or NULL */
    struct rule_spec rule; /* its domain is interned */
};

static void enrol(struct map *rosters, const char *name, struct link *link)
{
    struct roster *roster = map_get(rosters, name);

    if (!roster) {
        roster = NEW(struct roster);
        roster->name = xstrdup(name);
        map_put(rosters, roster->name, roster);
    }
    list_add(&roster->entries, link);
}

static struct roster *roster_of(const struct link *link)
{
    return CONTAINER_OF(link->list, struct roster, entries);
}

static void strike_off(struct map *rosters, struct link *link)
{
    struct roster *roster = roster_of(link);

    list_remove(link);
    if (roster->entries.count)
        return;
    map_remove(rosters, roster->name);
    free(roster->name);
    free(roster);
}

static void name_crowd(struct companies *companies, char name[CROWD_NAME_BYTES])
{
    snprintf(name, CROWD_NAME_BYTES, "#%llu", (unsigned long long)++companies->serial);
}

static const char *anchor_of(const struct selector *labels)
{
    /* The last, since a pod's own values come last and are the most telling. */
    for (size_t i = labels->count; i-- > 0;) {
        if (labels->requirements[i].match == MATCH_IN && labels->requirements[i].value_count == 1)
            return labels->requirements[i].values[0];
    }
    return NULL;
}

static struct selection *selection_new(struct companies *companies, const struct pod_term *term,
                                       const struct text *key)
{
    struct selection *selection = NEW(struct selection);
    struct arena *arena = &selection->arena;
    const char *anchor = anchor_of(&term->tests[0].labels);

    name_crowd(companies, selection->crowd);
    selection->test_count = term->test_count;
    selection->tests = ARENA_NEW(arena, struct pod_test, term->test_count);
    for (size_t i = 0; i < term->test_count; i++) {
        const struct pod_test *test = &term->tests[i];

        selection->tests[i] = (struct pod_test){selector_copy(arena, &test->labels),
                                                selector_copy(arena, &test->named_namespaces),
                                                selector_copy(arena, &test->labelled_namespaces)};
    }
    text_add_bytes(&selection->key, key->bytes, key->length);
    map_put_bytes(&companies->selections, selection->key.bytes, key->length, selection);
    if (anchor)
        enrol(&companies->anchors, anchor, &selection->anchored);
    else
        list_add(&companies->unanchored, &selection->anchored);
    list_add(&companies->stale_selections, &selection->stale);
    return selection;
}

static struct selection *selection_hold(struct companies *companies, const struct pod_term *term)
{
    bool spreads = term->rule.kind == RULE_SPREAD || term->rule.kind == RULE_THIN;
    SCOPED(text) struct text key = {0};

    key_add_number(&key, spreads);
    for (size_t i = 0; i < term->test_count; i++) {
        selector_add_key(&key, &term->tests[i].labels);
        selector_add_key(&key, &term->tests[i].named_namespaces);
        selector_add_key(&key, &term->tests[i].labelled_namespaces);
    }

    struct selection *selection = map_get_bytes(&companies->selections, key.bytes, key.length);

    selection = selection ? selection : selection_new(companies, term, &key);
    selection->spares_terminating = spreads;
    selection->users++;
    return selection;
}

static void selection_free(struct companies *companies, struct selection *selection)
{
    map_remove_bytes(&companies->selections, selection->key.bytes, selection->key.length);
    if (selection->anchored.list == &companies->unanchored)
        list_remove(&selection->anchored);
    else
        strike_off(&companies->anchors, &selection->anchored);
    text_release(&selection->key);
    arena_release(&selection->arena);
    free(selection);
}

/* The rule's domain is interned, and the echo's carriers keep it so. */
static struct echo *echo_hold(struct companies *companies, struct selection *selection,
                              struct rule_spec rule)
{
    LIST_EACH(echo, &selection->echoes, struct echo, link) {
        if (echo->rule.kind == rule.kind && echo->rule.domain == rule.domain &&
            echo->rule.amount == rule.amount) {
            echo->users++;
            return echo;
        }
    }

    struct echo *echo = NEW(struct echo);

    name_crowd(companies, echo->crowd);
    echo->users = 1;
    echo->rule = (struct rule_spec){rule.kind, echo->crowd, rule.domain, REFUSAL_AVOIDED,
                                    .amount = rule.amount};
    list_add(&selection->echoes, &echo->link);
    list_add(&companies->stale_selections, &selection->stale);
    return echo;
}

static void let_go(struct reconciler *reconciler, const struct carried_term *term)
{
    bool last = !--term->selection->users;

    if (term->echo && !--term->echo->users) {
        list_remove(&term->echo->link);
        free(term->echo);
        last = true;
    }
    if (last)
        list_add(&reconciler->companies.stale_selections, &term->selection->stale);
    intern_drop(&reconciler->engine->names, term->rule.domain);
}

static void carry(struct reconciler *reconciler, struct company *company, struct pod_terms terms)
{
    struct companies *companies = &reconciler->companies;
    struct company former = {.terms = company->terms};

    memset(&company->terms, 0, sizeof(company->terms));
    for (size_t i = 0; i < terms.count; i++) {
        struct carried_term term = {selection_hold(companies, &terms.items[i]), NULL,
                                    terms.items[i].rule};

        term.rule.crowd = term.selection->crowd;
        term.rule.domain = intern(&reconciler->engine->names, term.rule.domain);
        if (term.rule.kind == RULE_AVOID || term.rule.kind == RULE_LEAN)
            term.echo = echo_hold(companies, term.selection, term.rule);
        VEC_PUSH(&company->terms, term);
    }
    VEC_EACH(term, &former.terms)
        let_go(reconciler, term);
    VEC_RELEASE(&former.terms);
}

void company_set(struct reconciler *reconciler, struct company *company, const char *namespace,
                 struct pod_terms terms)
{
    if (!company->of_namespace.list)
        enrol(&reconciler->companies.namespaces, namespace, &company->of_namespace);
    carry(reconciler, company, terms);
}

void company_clear(struct reconciler *reconciler, struct company *company)
{
    if (!company->of_namespace.list)
        return;
    carry(reconciler, company, (struct pod_terms){0});
    strike_off(&reconciler->companies.namespaces, &company->of_namespace);
    list_remove(&company->stale);
}

static bool selects_namespace(const struct reconciler *reconciler,
                              const struct selection *selection, const char *name)
{
    const struct namespace_entry *namespace =
        map_get(&reconciler->shelves[KIND_NAMESPACE].objects, name);

    for (const struct pod_test *test = selection->tests;
         test < selection->tests + selection->test_count; test++) {
        if (!selector_matches(&test->named_namespaces, name, NULL) &&
            !selector_matches(&test->labelled_namespaces, name,
                              namespace ? namespace->labels : NULL))
            return false;
    }
    return true;
}

static bool selects_pod(const struct selection *selection, const struct company *company)
{
    for (size_t i = 0; i < selection->test_count; i++) {
        if (!selector_matches(&selection->tests[i].labels, NULL, company->labels))
            return false;
    }
    return !(selection->spares_terminating && company->terminating);
}

struct findings {
    VEC(const char *) crowds;
    VEC(struct rule_spec) rules;
};

static void find_among(const struct reconciler *reconciler, const struct company *company,
                       const struct list *selections, struct findings *found)
{
    LIST_EACH(selection, selections, struct selection, anchored) {
        if (!selection->users || !selects_pod(selection, company) ||
            !selects_namespace(reconciler, selection, roster_of(&company->of_namespace)->name))
            continue;
        VEC_PUSH(&found->crowds, selection->crowd);
        LIST_EACH(echo, &selection->echoes, struct echo, link)
            VEC_PUSH(&found->rules, echo->rule);
    }
}

bool company_shape(struct reconciler *reconciler, const struct company *company, bool with_rules,
                   struct arena *arena, struct shape_spec *spec)
{
    const struct companies *companies = &reconciler->companies;
    struct findings found = {0};

    if (!companies->selections.count || !company->of_namespace.list)
        return false;
    find_among(reconciler, company, &companies->unanchored, &found);
    for (size_t i = 0; i < pairs_count(company->labels); i++) {
        const struct roster *anchored =
            map_get(&companies->anchors, company->labels->items[i].value);

        if (anchored)
            find_among(reconciler, company, &anchored->entries, &found);
    }
    VEC_EACH(term, &company->terms) {
        VEC_PUSH(&found.rules, term->rule);
        if (term->echo)
            VEC_PUSH(&found.crowds, term->echo->crowd);
    }

    size_t rule_count = with_rules ? found.rules.count : 0;
    bool any = found.crowds.count || rule_count;

    spec->crowds = arena_join(arena, spec->crowds, spec->crowd_count, found.crowds.items,
                              found.crowds.count, sizeof(*spec->crowds));
    spec->crowd_count += found.crowds.count;
    spec->rules = arena_join(arena, spec->rules, spec->rule_count, found.rules.items, rule_count,
                             sizeof(*spec->rules));
    spec->rule_count += rule_count;
    VEC_RELEASE(&found.crowds);
    VEC_RELEASE(&found.rules);
    return any;
}

void companies_review(struct reconciler *reconciler, const char *namespace)
{
    struct companies *companies = &reconciler->companies;
    const struct roster *roster = map_get(&companies->namespaces, namespace);

    if (!roster || !companies->selections.count)
        return;
    LIST_EACH(company, &roster->entries, struct company, of_namespace)
        list_add(&companies->stale, &company->stale);
}

static int by_name(const void *a, const void *b)
{
    return strcmp((*(struct roster *const *)a)->name, (*(struct roster *const *)b)->name);
}

static void mark_selected(struct reconciler *reconciler, const struct selection *selection)
{
    struct companies *companies = &reconciler->companies;
    VEC(struct roster *) namespaces = {0};

    MAP_EACH(roster, &companies->namespaces, struct roster) {
        if (selects_namespace(reconciler, selection, roster->name))
            VEC_PUSH(&namespaces, roster);
    }
    VEC_SORT(&namespaces, by_name);
    VEC_EACH(roster, &namespaces) {
        LIST_EACH(company, &(*roster)->entries, struct company, of_namespace) {
            if (selects_pod(selection, company))
                list_add(&companies->stale, &company->stale);
        }
    }
    VEC_RELEASE(&namespaces);
}

void companies_settle(struct reconciler *reconciler)
{
    struct companies *companies = &reconciler->companies;
    struct selection *selection;

    while ((selection = LIST_POP(&companies->stale_selections, struct selection, stale))) {
        mark_selected(reconciler, selection);
        if (!selection->users)
            selection_free(companies, selection);
    }
    for (struct company *company; (company = LIST_POP(&companies->stale, struct company, stale));)
        company->reshape(reconciler, company);
}

void companies_release(struct companies *companies)
{
    map_release(&companies->namespaces);
    map_release(&companies->selections);
    map_release(&companies->anchors);
}
