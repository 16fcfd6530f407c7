#include "engine/node_index.h"

#include "engine/node.h"

#include <assert.h>

static size_t slot_of(const struct node_index *index)
{
    return (size_t)index->view * STRATEGY_METERS + index->meter;
}

static struct node_rank rank_of(const struct node_index *index, const struct node *node)
{
    double free = (double)node->free[index->view][index->meter];
    double capacity = (double)GREATER(node->accounts[index->meter].capacity, 1);

    return (struct node_rank){
        .last_resort = index->meter != METER_GPU && node->accounts[METER_GPU].capacity > 0,
        .score = index->strategy == STRATEGY_SPREAD ? -free / capacity : free,
    };
}

static bool ranks_before(struct node_rank a, const struct node *node_a, struct node_rank b,
                         const struct node *node_b)
{
    if (a.last_resort != b.last_resort)
        return b.last_resort;
    if (a.score != b.score)
        return a.score < b.score;
    return strcmp(node_a->name, node_b->name) < 0;
}

bool node_index_prefers(const struct node_index *index, const struct node *a, const struct node *b)
{
    return ranks_before(rank_of(index, a), a, rank_of(index, b), b);
}

static bool filed_before(const struct index_entry *a, const struct index_entry *b)
{
    return ranks_before(a->rank, a->node, b->rank, b->node);
}

static void include(struct index_entry *entry, const struct index_entry *child)
{
    if (!child)
        return;
    for (int i = 0; i < INDEXED_COUNT; i++)
        entry->most_free[i] = GREATER(entry->most_free[i], child->most_free[i]);
    entry->marks |= child->marks;
}

static struct index_entry *summarise(struct index_entry *entry)
{
    memcpy(entry->most_free, entry->free, sizeof(entry->most_free));
    entry->marks = entry->own_marks = entry->node->marks;
    include(entry, entry->left);
    include(entry, entry->right);
    return entry;
}

/* Every entry of `left` is before every entry of `right`. */
static struct index_entry *join(struct index_entry *left, struct index_entry *right)
{
    if (!left || !right)
        return left ? left : right;
    if (left->node->name_hash > right->node->name_hash) {
        left->right = join(left->right, right);
        return summarise(left);
    }
    right->left = join(left, right->left);
    return summarise(right);
}

static void split(struct index_entry *tree, const struct index_entry *at, struct index_entry **left,
                  struct index_entry **right)
{
    if (!tree) {
        *left = *right = NULL;
    } else if (filed_before(tree, at)) {
        split(tree->right, at, &tree->right, right);
        *left = summarise(tree);
    } else {
        split(tree->left, at, left, &tree->left);
        *right = summarise(tree);
    }
}

static struct index_entry *insert(struct index_entry *tree, struct index_entry *entry)
{
    if (!tree || entry->node->name_hash > tree->node->name_hash) {
        split(tree, entry, &entry->left, &entry->right);
        return summarise(entry);
    }

    struct index_entry **side = filed_before(entry, tree) ? &tree->left : &tree->right;

    *side = insert(*side, entry);
    return summarise(tree);
}

static struct index_entry *erase(struct index_entry *tree, const struct index_entry *entry)
{
    assert(tree);
    if (tree == entry)
        return join(tree->left, tree->right);

    struct index_entry **side = filed_before(entry, tree) ? &tree->left : &tree->right;

    *side = erase(*side, entry);
    return summarise(tree);
}

void node_index_touch(struct node_index *index, struct node *node)
{
    list_add(&index->stale, &node->entries[slot_of(index)].stale);
}

void node_index_remove(struct node_index *index, struct node *node)
{
    struct index_entry *entry = &node->entries[slot_of(index)];

    list_remove(&entry->stale);
    if (entry->node)
        index->root = erase(index->root, entry);
    entry->node = NULL;
}

/* So it is after a trial that was undone. */
static bool is_filed_as_it_is(const struct node_index *index, const struct index_entry *entry)
{
    if (!entry->node || entry->own_marks != entry->node->marks)
        return false;

    struct node_rank rank = rank_of(index, entry->node);

    return rank.last_resort == entry->rank.last_resort && rank.score == entry->rank.score &&
           memcmp(entry->free, entry->node->free[index->view], sizeof(entry->free)) == 0;
}

static void refile_stale(struct node_index *index)
{
    for (struct index_entry *entry; (entry = LIST_POP(&index->stale, struct index_entry, stale));) {
        struct node *node = CONTAINER_OF(entry - slot_of(index), struct node, entries);

        if (is_filed_as_it_is(index, entry))
            continue;
        node_index_remove(index, node);
        entry->node = node;
        memcpy(entry->free, node->free[index->view], sizeof(entry->free));
        entry->rank = rank_of(index, node);
        index->root = insert(index->root, entry);
    }
}

static void resummarise(struct index_entry *tree)
{
    if (!tree)
        return;
    resummarise(tree->left);
    resummarise(tree->right);
    summarise(tree);
}

void node_index_resummarise(struct node_index *index)
{
    resummarise(index->root);
}

static bool may_hold(const struct index_entry *tree, const struct shape *shape, bool shares)
{
    if (shares && tree->most_free[INDEXED_SHARE] < GREATER(shape->fraction.share, 1))
        return false;
    if (shape->fraction.count && !node_may_have_device(tree->most_free, &shape->fraction))
        return false;
    for (int i = 0; i < DIMENSION_COUNT; i++) {
        if (shape->least[i] > tree->most_free[i])
            return false;
    }
    return (tree->marks & shape->constraint->mark) == shape->constraint->mark;
}

static bool meets(const struct node *node, const struct shape *shape, enum view view,
                  enum demand_on_node demand)
{
    if (demand != MUST_PLEASE)
        return demand == MUST_FIT || node_shares_device(node, shape, view);
    return !constraint_taints(shape->constraint, node, REFUSAL_NONE) &&
           constraint_liking(shape->constraint, node) + rules_liking(shape, node, RULE_LEAN) ==
               shape->constraint->most_liking;
}

static struct node *search(struct node_index *index, const struct index_entry *tree,
                           const struct shape *shape, enum demand_on_node demand)
{
    for (; tree && may_hold(tree, shape, demand == MUST_SHARE); tree = tree->right) {
        struct node *found = search(index, tree->left, shape, demand);

        index->visits++;
        if (found)
            return found;
        if (node_takes(tree->node, shape, index->view) &&
            meets(tree->node, shape, index->view, demand))
            return tree->node;
    }
    return NULL;
}

struct node *node_index_first_fit(struct node_index *index, const struct shape *shape,
                                  enum demand_on_node demand)
{
    refile_stale(index);
    return search(index, index->root, shape, demand);
}

struct bargain {
    node_cost *cost;
    void *context;
    struct node *node;
    int64_t least;
};

static void search_cheapest(struct node_index *index, const struct index_entry *tree,
                            const struct shape *shape, struct bargain *best)
{
    for (; tree && may_hold(tree, shape, false); tree = tree->right) {
        search_cheapest(index, tree->left, shape, best);
        if (!bitset_has(&shape->constraint->nodes, tree->node->id))
            continue;

        int64_t cost = best->cost(best->context, tree->node, shape, index->view);

        if (best->node && cost >= best->least)
            continue;
        index->visits++;
        if (node_takes(tree->node, shape, index->view)) {
            best->node = tree->node;
            best->least = cost;
        }
    }
}

struct node *node_index_cheapest_fit(struct node_index *index, const struct shape *shape,
                                     node_cost *cost, void *context)
{
    struct bargain best = {cost, context};

    refile_stale(index);
    search_cheapest(index, index->root, shape, &best);
    return best.node;
}
