#include "engine/fit.h"

#include "engine/engine.h"

enum {
    MOST_ORDERS = 4,
    MOST_LANDINGS = 10,
    MOST_SEARCHED_PODS = 512,
    MOST_SEARCH_STEPS = 50000,
};

struct job {
    struct attempt *attempt;
    const struct bid_part *parts;
    size_t count, mark;
};

/* The shapes that go first, the latest to be promoted before all others. */
struct promotions {
    const struct shape *shapes[MOST_ORDERS];
    size_t count;
};

/* From 1 for the first shape promoted; 0 for one that never was. */
static size_t promotion_of(const struct promotions *promotions, const struct shape *shape)
{
    size_t level = promotions->count;

    while (level > 0 && promotions->shapes[level - 1] != shape)
        level--;
    return level;
}

static bool place_in_order(const struct job *job, const struct promotions *promotions,
                           const struct scope *scope)
{
    attempt_undo_to(job->attempt, job->mark);
    for (size_t level = promotions->count + 1; level-- > 0;) {
        for (const struct bid_part *part = job->parts; part < job->parts + job->count; part++) {
            if (promotion_of(promotions, part->run->shape) == level &&
                attempt_fill(job->attempt, part->run, part->count, scope) < part->count) {
                job->attempt->plan->homeless = part->run->shape;
                return false;
            }
        }
    }
    return true;
}

/* If a shape fails even when it goes first, no order can help until some node gains room for it. */
static bool place_greedily(const struct job *job, const struct scope *scope)
{
    struct plan *plan = job->attempt->plan;
    struct promotions promotions = {0};

    while (!place_in_order(job, &promotions, scope)) {
        plan->crowded_out = false;
        for (size_t i = job->mark; i < plan->assignments.count; i++)
            plan->crowded_out |= plan->assignments.items[i].run->shape != plan->homeless;
        if (!plan->crowded_out || promotions.count == MOST_ORDERS - 1)
            return false;
        promotions.shapes[promotions.count++] = plan->homeless;
    }
    return true;
}

/* A node with room for some of the pods. */
struct site {
    struct node *node;
    const char *domain; /* of the first rule to join, or else of a shared disk; or NULL */
    uint64_t likeness;  /* equal where the pods could not tell two nodes apart */
    int pods;           /* that the search has put there */
};

struct search {
    struct job job; /* with the parts sorted */
    VEC(struct site) sites;
    int64_t steps_left;
};

static uint64_t likeness_to(const struct shape *shape, const struct node *node, enum view view)
{
    uint64_t hash = (uint64_t)node_room_for(node, shape, view, INT64_MAX);

    for (size_t i = 0; i < shape->request.named_count; i++)
        hash = hash_number(hash, (uint64_t)account_free(
                                     node_named_account(node, shape->request.named[i].name), view));
    for (size_t i = 0; i < shape->rule_count; i++)
        hash = hash_string(hash, rule_domain(&shape->rules[i].spec, node));

    bool unique = shape->storage || (shape->fraction.count && node->devices.count);

    return hash_number(hash, unique ? node->name_hash : 0);
}

static const struct rule_spec *first_join(const struct job *job)
{
    for (size_t i = 0; i < job->count; i++) {
        if (shape_has_rule(job->parts[i].run->shape, RULE_JOIN))
            return &job->parts[i].run->shape->rules[0].spec;
    }
    return NULL;
}

/* The first pod to take a disk for it decides where the rest may lie. NULL if there is none. */
static const struct want *shared_want(const struct shape *shape)
{
    for (size_t i = 0; shape->storage && i < shape->storage->spec.want_count; i++) {
        if (shape->storage->spec.wants[i].id)
            return &shape->storage->spec.wants[i];
    }
    return NULL;
}

/* The name of the disk that the pods would share if the first were on that node, or NULL. */
static const char *shared_disk(const struct job *job, const struct node *node)
{
    for (size_t i = 0; i < job->count; i++) {
        const struct shape *shape = job->parts[i].run->shape;
        const struct want *want = shared_want(shape);

        if (!want)
            continue;

        AUTO_FREE const char **names = xcalloc(shape->storage->spec.want_count, sizeof(*names));

        disks_suffice(node, shape->storage, names);
        return names[want - shape->storage->spec.wants];
    }
    return NULL;
}

static void consider(struct search *search, struct node *node)
{
    const struct job *job = &search->job;
    enum view view = job->attempt->view;
    const struct rule_spec *join = first_join(job);
    struct site site = {node, join ? rule_domain(join, node) : shared_disk(job, node),
                        hash_bytes(0, node->free[view], sizeof(node->free[view]))};
    bool useful = false;

    for (size_t i = 0; i < job->count; i++)
        useful |= node_room_for(node, job->parts[i].run->shape, view, 1) > 0;
    if (!useful)
        return;
    for (size_t i = 0; i < job->count; i++)
        site.likeness =
            hash_number(site.likeness, likeness_to(job->parts[i].run->shape, node, view));
    VEC_PUSH(&search->sites, site);
}

/* The tightest first within a domain, with alike nodes side by side. */
static int by_site(const void *left, const void *right)
{
    const struct site *a = left, *b = right;
    int order = strcmp(str_or(a->domain, ""), str_or(b->domain, ""));

    for (int i = 0; !order && i < DIMENSION_COUNT; i++)
        order = COMPARE(a->node->free[VIEW_SOON][i], b->node->free[VIEW_SOON][i]);
    order = order ? order : COMPARE(a->likeness, b->likeness);
    return order ? order : strcmp(a->node->name, b->node->name);
}

/* Whether the sites have room for each part by itself, and for the sum of all. */
static bool could_hold(const struct search *search)
{
    const struct job *job = &search->job;
    enum view view = job->attempt->view;
    total left[DIMENSION_COUNT] = {0};

    VEC_EACH(site, &search->sites) {
        for (int i = 0; i < DIMENSION_COUNT; i++)
            left[i] += site->node->free[view][i];
    }
    for (const struct bid_part *part = job->parts; part < job->parts + job->count; part++) {
        int64_t room = 0;

        VEC_EACH(site, &search->sites)
            room += node_room_for(site->node, part->run->shape, view, part->count);
        for (int i = 0; i < DIMENSION_COUNT; i++) {
            left[i] -= (total)part->count * part->run->shape->least[i];
            if (left[i] < 0 || room < part->count)
                return false;
        }
    }
    return true;
}

static size_t add_spot(struct spot *spots, size_t count, struct spot spot, enum view view)
{
    for (size_t i = 0; i < count; i++) {
        if (spots[i].shape == spot.shape)
            return count;
    }
    if (count < MOST_LANDINGS && node_takes(spot.node, spot.shape, view))
        spots[count++] = spot;
    return count;
}

/* The ways to lie on a node that takes the shape: a fraction packed, spread, or on any open device.
 */
static size_t list_spots(const struct attempt *attempt, struct shape *shape, struct node *node,
                         struct spot spots[MOST_LANDINGS])
{
    uint16_t slots[FRACTION_MAX_DEVICES];
    size_t count = 0;
    int fresh;

    if (!shape->fraction.count)
        spots[count++] = (struct spot){node, shape};
    for (int strategy = STRATEGY_BINPACK; shape->fraction.count && strategy <= STRATEGY_SPREAD;
         strategy++) {
        if (devices_choose(node, &shape->fraction, attempt->view, strategy, slots, &fresh))
            count = add_spot(spots, count, (struct spot){node, shape_land(shape, node, slots)},
                             attempt->view);
    }
    VEC_EACH(device, &node->devices) {
        if (shape->fraction.count == 1 && device->pods[BOOK_USED] > device->pods[BOOK_LEAVING])
            count =
                add_spot(spots, count, (struct spot){node, shape_land(shape, node, &device->slot)},
                         attempt->view);
    }
    return count;
}

/* Places the part's last `left` pods on the sites from `from` on, and then the later parts. Alike
 * pods take sites in rising order, unless their order matters. */
static bool descend(struct search *search, const struct bid_part *part, int64_t left, size_t from)
{
    struct attempt *attempt = search->job.attempt;
    struct site *sites = search->sites.items;
    size_t mark = attempt_mark(attempt);

    if (search->steps_left-- <= 0 && left)
        return false;
    if (!left)
        return part + 1 == search->job.parts + search->job.count ||
               descend(search, part + 1, part[1].count, 0);

    struct shape *shape = part->run->shape;

    for (size_t i = from; i < search->sites.count && search->steps_left-- > 0; i++) {
        if ((i > from && !sites[i].pods && !sites[i - 1].pods &&
             sites[i].likeness == sites[i - 1].likeness) ||
            !node_takes(sites[i].node, shape, attempt->view))
            continue;

        struct spot spots[MOST_LANDINGS];

        for (size_t j = 0, count = list_spots(attempt, shape, sites[i].node, spots); j < count;
             j++) {
            attempt_book(attempt, part->run, spots[j]);
            sites[i].pods++;
            if (descend(search, part, left - 1, shape_has_rule(shape, RULE_SPREAD) ? 0 : i))
                return true;
            sites[i].pods--;
            attempt_undo_to(attempt, mark);
        }
    }
    return false;
}

static bool descend_from_start(struct search *search)
{
    attempt_undo_to(search->job.attempt, search->job.mark);
    return descend(search, search->job.parts, search->job.parts[0].count, 0);
}

static bool place_in_one_domain(struct search *search)
{
    AUTO_FREE struct node **nodes = xcalloc(search->sites.count, sizeof(*nodes));
    struct site *sites = search->sites.items;
    bool found = false;

    for (uint32_t first = 0, end = 0; !found && first < search->sites.count; first = end) {
        for (; end < search->sites.count && str_equal(sites[first].domain, sites[end].domain);
             end++)
            nodes[end] = sites[end].node;

        struct search within = {search->job, {sites + first, end - first}, search->steps_left};

        attempt_undo_to(search->job.attempt, search->job.mark);
        found = sites[first].domain && could_hold(&within) &&
                (place_greedily(&within.job, &(struct scope){nodes + first, end - first}) ||
                 descend_from_start(&within));
        search->steps_left = within.steps_left;
    }
    return found;
}

/* Whether each pod must be in the domain of the first. */
static bool all_join_each_other(const struct job *job)
{
    for (size_t i = 0; i < job->count; i++) {
        const struct shape *shape = job->parts[i].run->shape;

        if (!shape_has_rule(shape, RULE_JOIN) || !shape->rules[0].of_own_crowd ||
            shape->rules[0].tally != job->parts[0].run->shape->rules[0].tally)
            return false;
    }
    return true;
}

/* Sets *hopeless if there is too little room, however the pods lie. */
static bool place_by_search(const struct job *job, int64_t pod_count, const struct scope *scope,
                            bool *hopeless)
{
    struct engine *engine = job->attempt->txn.engine;
    AUTO_FREE struct bid_part *parts = xcalloc(job->count, sizeof(*parts));
    int64_t steps = pod_count <= MOST_SEARCHED_PODS ? MOST_SEARCH_STEPS : 0;
    struct search search = {{job->attempt, parts, job->count, job->mark}, .steps_left = steps};

    attempt_undo_to(job->attempt, job->mark);
    memcpy(parts, job->parts, job->count * sizeof(*parts));
    qsort(parts, job->count, sizeof(*parts), part_compare_size);
    for (size_t i = 0; i < job->count; i++)
        constraint_cache(engine, parts[i].run->shape->constraint);
    for (size_t i = 0; scope && i < scope->count; i++)
        consider(&search, scope->nodes[i]);
    if (!scope) {
        LIST_EACH(node, &engine->present_nodes, struct node, listed)
            consider(&search, node);
    }
    VEC_SORT(&search.sites, by_site);

    *hopeless = !could_hold(&search);

    bool found = !*hopeless && (place_in_one_domain(&search) ||
                                (!all_join_each_other(job) && descend_from_start(&search)));

    engine->steps += (uint64_t)(steps - search.steps_left);
    VEC_RELEASE(&search.sites);
    return found;
}

/* Whether a greedy choice can be wrong even among pods of that one shape. */
static bool can_block_itself(const struct shape *shape)
{
    int avoided = 0;

    for (size_t i = 0; i < shape->rule_count; i++)
        avoided +=
            shape->rules[i].spec.refusal == REFUSAL_ANTI_AFFINITY && shape->rules[i].of_own_crowd;
    return shape_depends_on_order(shape) || shared_want(shape) || avoided > 1 ||
           shape->fraction.count;
}

bool fit_parts(struct attempt *attempt, const struct bid_part *parts, size_t count,
               const struct scope *scope)
{
    struct job job = {attempt, parts, count, attempt_mark(attempt)};
    struct plan *plan = attempt->plan;
    int64_t pod_count = 0;

    if (place_greedily(&job, scope))
        return true;
    for (size_t i = 0; i < count; i++)
        pod_count += parts[i].count;

    bool has_company = attempt_mark(attempt) > job.mark || count > 1;

    if (!plan->crowded_out && !(has_company && can_block_itself(plan->homeless)))
        return false;

    bool hopeless;

    if (place_by_search(&job, pod_count, scope, &hopeless))
        return true;
    /* Once more, for the reason. */
    place_greedily(&job, scope);
    plan->crowded_out |= !hopeless || count > 1;
    return false;
}
