#include "engine/crowd.h"

#include "engine/engine.h"

struct domain {
    const char *name; /* a node's, which lasts as long as the tally is current */
    int booked[BOOKING_COUNT];
};

struct histogram {
    VEC(int64_t) domains_with; /* by their number of members */
    int64_t fewest;
};

/* The members of a crowd by domain. Only domains that have some are kept. Any change to a node
 * leaves it to be counted afresh by whoever next asks. */
struct tally {
    struct engine *engine;
    struct crowd *crowd;
    struct rule_spec spec;
    struct arena arena;
    struct text key;
    size_t users;
    struct link of_crowd;

    bool current;
    uint64_t nodes_version;
    struct map domains;
    struct domain everywhere;

    /* Only for spreading. */
    struct constraint *constraint;
    struct selector labelled;
    int64_t domain_count;
    struct histogram histograms[VIEW_COUNT];
};

static bool spreads(const struct rule_spec *rule)
{
    return rule->kind == RULE_SPREAD || rule->kind == RULE_THIN;
}

const char *rule_domain(const struct rule_spec *rule, const struct node *node)
{
    if (*rule->domain != '/')
        return str_or(pairs_get(node->labels, rule->domain),
                      rule->refusal == REFUSAL_VOLUME_APART ? "" : NULL);
    return str_equal(rule->domain, DOMAIN_NODE) ? node->name : "";
}

/* The node's domain, if the tally counts it. */
static const char *counted_domain(const struct tally *tally, const struct node *node)
{
    if (!node->present)
        return NULL;
    if (spreads(&tally->spec) &&
        (!selector_matches(&tally->labelled, node->name, node->labels) ||
         (tally->spec.heeds_selector && !constraint_selects(tally->constraint, node)) ||
         (tally->spec.heeds_taints && constraint_taints(tally->constraint, node, REFUSAL_TAINT))))
        return NULL;
    return rule_domain(&tally->spec, node);
}

/* The members that are not leaving; promised ones count only in the view of what will be. */
static int64_t members(const struct domain *domain, enum view view)
{
    if (!domain)
        return 0;
    return GREATER(domain->booked[BOOK_USED] - domain->booked[BOOK_LEAVING] +
                       (view == VIEW_SOON ? domain->booked[BOOK_PROMISED] : 0),
                   0);
}

static int64_t staying(const struct domain *domain)
{
    return members(domain, VIEW_SOON);
}

static void recount_domain(struct histogram *histogram, int64_t before, int64_t after)
{
    while (histogram->domains_with.count <= after)
        VEC_PUSH(&histogram->domains_with, 0);
    histogram->domains_with.items[before]--;
    histogram->domains_with.items[after]++;
    histogram->fewest = LESSER(histogram->fewest, after);
    while (!histogram->domains_with.items[histogram->fewest])
        histogram->fewest++;
}

static void tally_add(struct tally *tally, const struct node *node, int booking, int count)
{
    const char *name = count ? counted_domain(tally, node) : NULL;
    struct domain *domain = map_get(&tally->domains, name);

    if (!name)
        return;
    if (!domain) {
        domain = NEW(struct domain);
        domain->name = name;
        map_put(&tally->domains, name, domain);
    }

    struct domain before = *domain;

    domain->booked[booking] += count;
    tally->everywhere.booked[booking] += count;
    for (int view = 0; tally->spec.kind == RULE_SPREAD && view < VIEW_COUNT; view++)
        recount_domain(&tally->histograms[view], members(&before, view), members(domain, view));
    if (!domain->booked[BOOK_USED] && !domain->booked[BOOK_LEAVING] &&
        !domain->booked[BOOK_PROMISED])
        free(map_remove(&tally->domains, name));
}

static void tally_clear(struct tally *tally)
{
    MAP_EACH(domain, &tally->domains, struct domain)
        free(domain);
    map_release(&tally->domains);
    for (int view = 0; view < VIEW_COUNT; view++) {
        VEC_RELEASE(&tally->histograms[view].domains_with);
        tally->histograms[view].fewest = 0;
    }
    tally->everywhere = (struct domain){0};
}

static struct presence *presence_on(const struct node *node, const struct crowd *crowd)
{
    VEC_EACH(presence, &node->presences) {
        if (presence->crowd == crowd)
            return presence;
    }
    return NULL;
}

static void count_domains(struct tally *tally)
{
    SCOPED(map) struct map seen = {0};

    LIST_EACH(node, &tally->engine->present_nodes, struct node, listed) {
        const char *name = counted_domain(tally, node);

        if (name)
            map_put(&seen, name, node);
    }
    tally->domain_count = (int64_t)seen.count;
    for (int view = 0; view < VIEW_COUNT; view++)
        VEC_PUSH(&tally->histograms[view].domains_with, tally->domain_count);
}

static bool is_current(const struct tally *tally)
{
    return tally->current && tally->nodes_version == tally->engine->nodes_version;
}

static void refresh(struct tally *tally)
{
    if (is_current(tally))
        return;
    tally_clear(tally);
    tally->current = true;
    tally->nodes_version = tally->engine->nodes_version;
    if (tally->spec.kind == RULE_SPREAD)
        count_domains(tally);
    LIST_EACH(node, &tally->engine->present_nodes, struct node, listed) {
        const struct presence *presence = presence_on(node, tally->crowd);

        for (int booking = 0; presence && booking < BOOKING_COUNT; booking++)
            tally_add(tally, node, booking, presence->booked[booking]);
    }
}

static struct crowd *crowd_hold(struct engine *engine, const char *name)
{
    struct crowd *crowd = map_get(&engine->crowds, name);

    if (!crowd) {
        crowd = NEW(struct crowd);
        crowd->name = xstrdup(name);
        map_put(&engine->crowds, crowd->name, crowd);
    }
    crowd->users++;
    return crowd;
}

static void crowd_drop(struct engine *engine, struct crowd *crowd)
{
    if (--crowd->users)
        return;
    map_remove(&engine->crowds, crowd->name);
    list_remove(&crowd->stirred);
    free(crowd->name);
    free(crowd);
}

/* The nodes that have the label of each of the shape's rules of that kind. */
static struct selector labelled_nodes(struct arena *arena, const struct shape *shape,
                                      enum rule_kind kind)
{
    struct selector selector = {ARENA_NEW(arena, struct requirement, shape->rule_count)};

    for (size_t i = 0; i < shape->rule_count; i++) {
        if (shape->rules[i].spec.kind == kind)
            selector.requirements[selector.count++] =
                (struct requirement){shape->rules[i].spec.domain, MATCH_EXISTS};
    }
    return selector;
}

static struct tally *tally_hold(struct engine *engine, const struct shape *shape,
                                const struct rule_spec *rule)
{
    SCOPED(arena) struct arena arena = {0};
    SCOPED(text) struct text key = {0};
    struct constraint_spec own = shape->constraint->spec;
    struct constraint *constraint = NULL;
    struct selector labelled = {0};

    key_add_string(&key, rule->crowd);
    key_add_string(&key, rule->domain);
    if (spreads(rule)) {
        own.choice_count = own.preference_count = 0;
        constraint = constraint_hold(engine, &own);
        labelled = labelled_nodes(&arena, shape, rule->kind);
        selector_add_key(&key, &labelled);
        key_add_number(&key, (int64_t)(intptr_t)constraint);
        key_add_number(&key, rule->kind << 2 | rule->heeds_selector << 1 | rule->heeds_taints);
    }

    struct tally *tally = map_get_bytes(&engine->tallies, key.bytes, key.length);

    if (!tally) {
        tally = NEW(struct tally);
        *tally = (struct tally){engine, crowd_hold(engine, rule->crowd), *rule,
                                .constraint = STEAL(constraint)};
        tally->spec.domain = arena_strdup(&tally->arena, rule->domain);
        tally->labelled = selector_copy(&tally->arena, &labelled);
        text_add_bytes(&tally->key, key.bytes, key.length);
        map_put_bytes(&engine->tallies, tally->key.bytes, key.length, tally);
        list_add(&tally->crowd->tallies, &tally->of_crowd);
    }
    if (constraint)
        constraint_drop(engine, constraint);
    tally->users++;
    return tally;
}

static void tally_drop(struct engine *engine, struct tally *tally)
{
    if (--tally->users)
        return;
    map_remove_bytes(&engine->tallies, tally->key.bytes, tally->key.length);
    list_remove(&tally->of_crowd);
    crowd_drop(engine, tally->crowd);
    if (tally->constraint)
        constraint_drop(engine, tally->constraint);
    tally_clear(tally);
    text_release(&tally->key);
    arena_release(&tally->arena);
    free(tally);
}

void crowds_attach(struct engine *engine, struct shape *shape, const char *const *crowds,
                   const struct rule_spec *rules)
{
    shape->crowds = ARENA_NEW(&shape->arena, struct crowd *, shape->crowd_count);
    shape->rules = ARENA_NEW(&shape->arena, struct rule, shape->rule_count);
    for (size_t i = 0; i < shape->crowd_count; i++)
        shape->crowds[i] = crowd_hold(engine, crowds[i]);
    for (size_t i = 0; i < shape->rule_count; i++) {
        shape->rules[i].spec = rules[i];
        shape->rules[i].spec.domain = arena_strdup(&shape->arena, rules[i].domain);
        shape->rule_kinds |= 1U << rules[i].kind;
    }
    for (struct rule *rule = shape->rules; rule < shape->rules + shape->rule_count; rule++) {
        rule->tally = tally_hold(engine, shape, &rule->spec);
        rule->spec.crowd = rule->tally->crowd->name;
        for (size_t i = 0; i < shape->crowd_count; i++)
            rule->of_own_crowd |= shape->crowds[i] == rule->tally->crowd;
    }
}

void crowds_detach(struct engine *engine, struct shape *shape)
{
    for (size_t i = 0; i < shape->rule_count; i++)
        tally_drop(engine, shape->rules[i].tally);
    for (size_t i = 0; i < shape->crowd_count; i++)
        crowd_drop(engine, shape->crowds[i]);
}

void crowds_book(struct node *node, const struct shape *shape, enum booking booking, int sign)
{
    for (size_t i = 0; i < shape->crowd_count; i++) {
        struct crowd *crowd = shape->crowds[i];
        struct presence *presence = presence_on(node, crowd);

        if (!presence) {
            VEC_PUSH(&node->presences, {crowd});
            presence = &VEC_LAST(&node->presences);
        }
        presence->booked[booking] += sign;
        if (!presence->booked[BOOK_USED] && !presence->booked[BOOK_LEAVING] &&
            !presence->booked[BOOK_PROMISED])
            VEC_SWAP_REMOVE(&node->presences, presence);
        LIST_EACH(tally, &crowd->tallies, struct tally, of_crowd) {
            if (is_current(tally))
                tally_add(tally, node, booking, sign);
        }
    }
}

/* Leaving pods count until they are gone, but for spreading. */
static bool has_company(const struct domain *domain, enum view view)
{
    return view == VIEW_NOW ? domain && domain->booked[BOOK_USED] : staying(domain) > 0;
}

static bool is_too_full(const struct rule *rule, const struct domain *domain, enum view view)
{
    const struct tally *tally = rule->tally;
    int64_t fewest =
        tally->domain_count < rule->spec.least_domains ? 0 : tally->histograms[view].fewest;

    return members(domain, view) + rule->of_own_crowd - fewest > rule->spec.amount;
}

enum refusal rules_refusal(const struct shape *shape, const struct node *node, enum view view)
{
    enum refusal alone = REFUSAL_NONE;
    bool is_first = true;

    for (const struct rule *rule = shape->rules;
         rule < shape->rules + shape->rule_count && rule->spec.kind <= RULE_SPREAD; rule++) {
        const char *name = rule_domain(&rule->spec, node);

        refresh(rule->tally);

        const struct domain *domain = map_get(&rule->tally->domains, name);

        if (rule->spec.kind == RULE_AVOID    ? has_company(domain, view) || staying(domain)
            : rule->spec.kind == RULE_SPREAD ? !name || is_too_full(rule, domain, view)
                                             : !name)
            return rule->spec.refusal;
        if (rule->spec.kind != RULE_JOIN)
            continue;

        bool opens = rule->of_own_crowd && !has_company(&rule->tally->everywhere, view) &&
                     (staying(domain) || !staying(&rule->tally->everywhere));

        if (rule->spec.refusal != REFUSAL_VOLUME_APART) {
            alone = has_company(domain, view) ? alone : rule->spec.refusal;
            is_first &= opens;
        } else if (!opens && !has_company(domain, view)) {
            return rule->spec.refusal;
        }
    }
    return is_first ? REFUSAL_NONE : alone;
}

bool rules_keep_out(const struct shape *shape, const struct node *node)
{
    for (const struct rule *rule = shape->rules; rule < shape->rules + shape->rule_count; rule++) {
        if (rule->spec.kind != RULE_AVOID)
            continue;
        refresh(rule->tally);
        if (staying(map_get(&rule->tally->domains, rule_domain(&rule->spec, node))))
            return true;
    }
    return false;
}

int64_t rules_liking(const struct shape *shape, const struct node *node, enum rule_kind kind)
{
    int64_t liking = 0;

    for (const struct rule *rule = shape->rules; rule < shape->rules + shape->rule_count; rule++) {
        if (rule->spec.kind != kind)
            continue;
        refresh(rule->tally);

        const char *name = rule_domain(&rule->spec, node);
        int64_t count = staying(map_get(&rule->tally->domains, name));

        /* To spreading, a node in no domain is worse than any that is in one. */
        liking += kind == RULE_LEAN ? count * rule->spec.amount : name ? -count : INT32_MIN;
    }
    return liking;
}

void crowds_stir(struct engine *engine, const struct shape *shape)
{
    for (size_t i = 0; i < shape->crowd_count; i++)
        list_add(&engine->stirred_crowds, &shape->crowds[i]->stirred);
}

bool rules_are_stirred(const struct engine *engine, const struct shape *shape)
{
    for (size_t i = 0; i < shape->rule_count && shape->rules[i].spec.kind <= RULE_SPREAD; i++) {
        if (shape->rules[i].tally->crowd->stirred.list ||
            engine->calm_nodes_version != engine->nodes_version)
            return true;
    }
    return false;
}

void crowds_calm(struct engine *engine)
{
    list_clear(&engine->stirred_crowds);
    engine->calm_nodes_version = engine->nodes_version;
}

static uint64_t fingerprint(const struct tally *tally)
{
    uint64_t sum = hash_number((uint64_t)tally->histograms[VIEW_NOW].fewest,
                               (uint64_t)tally->histograms[VIEW_SOON].fewest);

    MAP_EACH(domain, &tally->domains, struct domain)
        sum += hash_bytes(hash_string(0, domain->name), domain->booked, sizeof(domain->booked));
    return sum;
}

static uint64_t mark_of(const struct crowd *crowd, const struct node *node, int booking)
{
    return hash_string(hash_string((uint64_t)booking, crowd->name), node->name);
}

bool crowds_check(struct engine *engine, struct error *err)
{
    uint64_t balance = 0;

    LIST_EACH(pod, &engine->pods, struct pod, listed) {
        for (size_t i = 0; i < pod->facts.shape->crowd_count; i++) {
            const struct crowd *crowd = pod->facts.shape->crowds[i];

            balance += pod->facts.node ? mark_of(crowd, pod->facts.node, BOOK_USED) : 0;
            balance += pod->facts.node && pod_counts_as_leaving(pod)
                           ? mark_of(crowd, pod->facts.node, BOOK_LEAVING)
                           : 0;
            balance += pod->hold ? mark_of(crowd, pod->promised_node, BOOK_PROMISED) : 0;
        }
    }
    MAP_EACH(node, &engine->nodes, struct node) {
        VEC_EACH(presence, &node->presences) {
            for (int booking = 0; booking < BOOKING_COUNT; booking++)
                balance -=
                    (uint64_t)presence->booked[booking] * mark_of(presence->crowd, node, booking);
        }
    }
    MAP_EACH(tally, &engine->tallies, struct tally) {
        if (!is_current(tally))
            continue;
        balance += fingerprint(tally);
        tally->current = false;
        refresh(tally);
        balance -= fingerprint(tally);
    }
    return !balance || error_set(err, "the counts of some crowd have drifted");
}
