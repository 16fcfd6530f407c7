#include "engine/quota.h"

#include "engine/engine.h"

/* Beyond any sum of amounts, and safe to add to one. */
#define BOUNDLESS ((total)1 << 100)

void quota_set(struct engine *engine, struct queue *queue, const char *parent,
               const struct quota_spec *spec)
{
    struct quota *quota = queue->quota;
    struct queue *former_parent = queue->declared_parent;

    arena_release(&quota->arena);
    quota->spec = spec ? *spec : (struct quota_spec){.weight = 1};

    struct quota_grant *grants =
        ARENA_NEW(&quota->arena, struct quota_grant, quota->spec.grant_count);

    for (size_t i = 0; i < quota->spec.grant_count; i++) {
        grants[i] = quota->spec.grants[i];
        grants[i].flavor = arena_strdup(&quota->arena, grants[i].flavor);
        grants[i].resource = arena_strdup(&quota->arena, grants[i].resource);
    }
    quota->spec.grants = grants;
    queue->present = spec != NULL;
    queue->declared_parent = parent ? queue_hold_kind(engine, QUEUE_COHORT, parent) : NULL;
    queue_drop(engine, former_parent);
    engine->forest_stale = true;
}

static void free_accounts(struct quota *quota)
{
    VEC_EACH(account, &quota->accounts)
        free(*account);
    VEC_RELEASE(&quota->accounts);
    VEC_RELEASE(&quota->leaves);
    map_release(&quota->accounts_by_key);
}

void quota_free(struct quota *quota)
{
    if (!quota)
        return;
    free_accounts(quota);
    heap_release(&quota->lines);
    arena_release(&quota->arena);
    free(quota);
}

static struct queue *cohort_of(const struct queue *queue)
{
    return queue->parent && queue->parent->quota ? queue->parent : NULL;
}

static struct quota_account *find_or_add(struct queue *queue, const struct text *key)
{
    struct quota *quota = queue->quota;
    struct quota_account *account = map_get_bytes(&quota->accounts_by_key, key->bytes, key->length);

    if (account)
        return account;
    account = xcalloc(1, sizeof(*account) + key->length + 1);
    memcpy(account->key, key->bytes, key->length);
    account->flavor = account->key;
    account->resource = account->key + strlen(account->key) + 1;
    account->queue = queue;
    account->borrowing_limit = account->lending_limit = AMOUNT_UNLIMITED;
    map_put_bytes(&quota->accounts_by_key, account->key, key->length, account);
    VEC_PUSH(&quota->accounts, account);
    return account;
}

struct quota_account *quota_account(struct queue *queue, const char *flavor, const char *resource)
{
    SCOPED(text) struct text key = {0};

    text_add_bytes(&key, flavor, strlen(flavor) + 1);
    text_add(&key, resource);

    struct quota_account *own = find_or_add(queue, &key);

    for (struct quota_account *account = own; !account->parent && cohort_of(account->queue);
         account = account->parent)
        account->parent = find_or_add(cohort_of(account->queue), &key);
    return own;
}

static void add_up(struct queue *queue)
{
    struct quota *quota = queue->quota;

    for (size_t i = 0; i < quota->spec.grant_count; i++) {
        const struct quota_grant *grant = &quota->spec.grants[i];
        struct quota_account *account = quota_account(queue, grant->flavor, grant->resource);

        account->nominal = grant->nominal;
        account->borrowing_limit = grant->borrowing_limit;
        account->lending_limit = grant->lending_limit;
    }
    VEC_EACH(entry, &quota->accounts) {
        struct quota_account *account = *entry;

        account->subtree += account->nominal;
        if (account->lending_limit != AMOUNT_UNLIMITED)
            account->kept = GREATER(account->subtree - account->lending_limit, 0);
        if (account->parent)
            account->parent->subtree += account->subtree - account->kept;
    }
    if (cohort_of(queue))
        queue->parent->quota->height = GREATER(queue->parent->quota->height, quota->height + 1);
}

void quota_rebuild(struct engine *engine)
{
    VEC_EACH(entry, &engine->forest) {
        struct queue *queue = *entry;

        if (!queue->quota)
            continue;
        free_accounts(queue->quota);
        queue->quota->height = 0;
        queue->quota->round.played = false;
        queue->quota->root = cohort_of(queue) ? queue->parent->quota->root : queue;
        if (queue->kind == QUEUE_ADMITTING)
            VEC_PUSH(&queue->quota->root->quota->leaves, queue);
    }
    for (size_t i = engine->forest.count; i-- > 0;) {
        if (engine->forest.items[i]->quota)
            add_up(engine->forest.items[i]);
    }
}

const struct quota_grant *quota_covering(const struct quota *quota, const char *resource)
{
    for (size_t i = 0; i < quota->spec.grant_count; i++) {
        if (str_equal(quota->spec.grants[i].resource, resource))
            return &quota->spec.grants[i];
    }
    return NULL;
}

static total beyond_kept(const struct quota_account *account, enum view view)
{
    return GREATER(account->used[view] - account->kept, 0);
}

void quota_charge(const struct quota_charge *charges, size_t count, enum view view, int sign)
{
    for (size_t i = 0; i < count; i++) {
        total change = sign * charges[i].amount;

        for (struct quota_account *account = charges[i].account; account && change;
             account = account->parent) {
            total before = beyond_kept(account, view);

            account->used[view] += change;
            change = beyond_kept(account, view) - before;
        }
    }
}

void quota_charge_coming(const struct quota_charge *charges, size_t count, int sign)
{
    for (size_t i = 0; i < count; i++) {
        for (struct quota_account *account = charges[i].account; account; account = account->parent)
            account->coming += sign * charges[i].amount;
    }
}

/* Each queue gives its own part and then caps what comes from above, so one walk up will do. */
static total reachable(const struct quota_account *account, const enum view *view)
{
    total own = 0, most = BOUNDLESS;

    for (; account->parent; account = account->parent) {
        total used = view ? account->used[*view] : 0;

        own += GREATER(account->kept - used, 0);
        if (account->borrowing_limit != AMOUNT_UNLIMITED)
            most = LESSER(most, own + account->subtree - GREATER(used, account->kept) +
                                    account->borrowing_limit);
    }
    return LESSER(most, own + account->subtree - (view ? account->used[*view] : 0));
}

total quota_available(const struct quota_account *account, enum view view)
{
    total available = reachable(account, &view);

    return GREATER(available, 0);
}

total quota_potential(const struct quota_account *account)
{
    return reachable(account, NULL);
}

const struct queue *quota_holder(const struct quota_account *account, total amount)
{
    for (; account; account = account->parent) {
        if (account->used[VIEW_SOON] + amount <= account->subtree)
            return account->queue;
        amount -= LESSER(amount, GREATER(account->kept - account->used[VIEW_SOON], 0));
    }
    return NULL;
}

int quota_borrow_level(const struct quota_account *account, total amount)
{
    const struct queue *root = account->queue->quota->root, *holder = quota_holder(account, amount);

    return (holder ? holder : root)->quota->height;
}

bool quota_tree_borrows(const struct queue *root)
{
    VEC_EACH(leaf, &root->quota->leaves) {
        VEC_EACH(account, &(*leaf)->quota->accounts) {
            if (quota_borrows(*account))
                return true;
        }
    }
    return false;
}

static double borrowed_part(const struct queue *queue, const char *resource)
{
    total borrowed = 0, lendable = 0;

    VEC_EACH(account, &queue->quota->accounts) {
        if (quota_borrows(*account) && str_equal((*account)->resource, resource))
            borrowed += (*account)->used[VIEW_SOON] - (*account)->subtree;
    }
    VEC_EACH(account, &queue->parent->quota->accounts) {
        if (str_equal((*account)->resource, resource))
            lendable += quota_potential(*account);
    }
    return lendable > 0 ? 1000 * (double)borrowed / (double)lendable : 0;
}

struct dominant_share quota_share(const struct queue *queue)
{
    struct dominant_share share = {.weight = queue->quota->spec.weight};

    VEC_EACH(account, &queue->quota->accounts) {
        double part = (*account)->parent && quota_borrows(*account)
                          ? borrowed_part(queue, (*account)->resource)
                          : 0;

        share.borrowed = GREATER(share.borrowed, part);
    }
    return share;
}

int quota_compare_shares(struct dominant_share a, struct dominant_share b)
{
    bool a_infinite = a.borrowed > 0 && a.weight <= 0, b_infinite = b.borrowed > 0 && b.weight <= 0;

    if (a_infinite != b_infinite)
        return COMPARE(a_infinite, b_infinite);
    if (a_infinite || a.borrowed <= 0 || b.borrowed <= 0)
        return COMPARE(a.borrowed, b.borrowed);
    return COMPARE(a.borrowed / a.weight, b.borrowed / b.weight);
}
