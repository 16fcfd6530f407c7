#include "dialect/kueue/queue_status.h"

#include "dialect/kueue/demands.h"

#include <math.h>

static struct tally_row *row_for(struct tally *tally, const char *flavor, const char *resource)
{
    VEC_EACH(row, &tally->rows) {
        if (str_equal(row->resource, resource) && str_equal(row->flavor, flavor))
            return row;
    }
    VEC_PUSH(&tally->rows, {flavor, resource});
    return &VEC_LAST(&tally->rows);
}

void tally_add(struct tally *tally, const struct ticket *ticket, bool admitted)
{
    tally->reserving++;
    tally->admitted += admitted;
    VEC_EACH(charge, &ticket->charges) {
        struct tally_row *row = row_for(tally, charge->account->flavor, charge->account->resource);

        row->reserved += charge->amount;
        row->admitted += admitted ? charge->amount : 0;
    }
}

void tally_release(struct tally *tally)
{
    VEC_RELEASE(&tally->rows);
}

static int by_resource(const void *a, const void *b)
{
    return strcmp(((const struct quota_grant *)a)->resource,
                  ((const struct quota_grant *)b)->resource);
}

static void put_use(struct arena *arena, struct doc *list, struct tally *tally,
                    const struct queue *queue, bool local, bool admitted)
{
    const struct quota_spec *spec = &queue->quota->spec;
    struct quota_grant *grants = ARENA_NEW(arena, struct quota_grant, spec->grant_count);

    for (size_t first = 0, end = 0; first < spec->grant_count; first = end) {
        struct doc *flavor = doc_put_object(arena, list, NULL),
                   *resources = doc_put_array(arena, flavor, "resources");

        doc_put_string(arena, flavor, "name", spec->grants[first].flavor);
        for (; end < spec->grant_count &&
               str_equal(spec->grants[end].flavor, spec->grants[first].flavor);
             end++)
            grants[end] = spec->grants[end];
        qsort(grants + first, end - first, sizeof(*grants), by_resource);
        for (const struct quota_grant *grant = grants + first; grant < grants + end; grant++) {
            const struct tally_row *row = row_for(tally, grant->flavor, grant->resource);
            total used = admitted ? row->admitted : row->reserved;
            struct doc *entry = doc_put_object(arena, resources, NULL);

            doc_put_string(arena, entry, "name", grant->resource);
            doc_put_string(arena, entry, "total", demand_quantity(arena, grant->resource, used));
            if (!local)
                doc_put_string(arena, entry, "borrowed",
                               demand_quantity(
                                   arena, grant->resource,
                                   queue->declared_parent ? GREATER(used - grant->nominal, 0) : 0));
        }
    }
}

void queue_status_put_tally(struct status_edit *edit, struct tally *tally,
                            const struct queue *queue, bool local)
{
    /* The last is v1beta1's spelling, in a LocalQueue. */
    static const char *const keys[] = {"flavorsReservation", "flavorsUsage", "flavorUsage"};
    struct arena *arena = edit->arena;

    doc_put_int(arena, edit->status, "pendingWorkloads", tally->pending);
    doc_put_int(arena, edit->status, "reservingWorkloads", tally->reserving);
    doc_put_int(arena, edit->status, "admittedWorkloads", tally->admitted);
    for (size_t i = 0; i < ARRAY_LEN(keys) - !local; i++) {
        doc_remove(edit->status, keys[i]);
        if (queue && queue->quota->spec.grant_count)
            put_use(arena, doc_put_array(arena, edit->status, keys[i]), tally, queue, local, i > 0);
    }
}

void queue_status_put_share(struct status_edit *edit, const struct queue *queue, bool enabled)
{
    struct dominant_share share = quota_share(queue);
    double weighted = share.borrowed <= 0 ? 0
                      : share.weight > 0  ? ceil(share.borrowed / share.weight)
                                          : INFINITY;

    doc_remove(edit->status, "fairSharing");
    if (enabled)
        doc_put_int(edit->arena, doc_put_object(edit->arena, edit->status, "fairSharing"),
                    "weightedShare", weighted < (double)AMOUNT_MAX ? (int64_t)weighted : INT64_MAX);
}

struct doc *queue_understood(struct arena *arena, const struct queue *queue,
                             const struct remarks *remarks)
{
    const struct quota_spec *spec = &queue->quota->spec;
    struct doc *understood = doc_new(arena, DOC_OBJECT, NULL),
               *quotas = doc_put_array(arena, understood, "quotas");

    doc_put_string(arena, understood, "cohort",
                   queue->declared_parent ? queue->declared_parent->name : NULL);
    for (const struct quota_grant *grant = spec->grants; grant < spec->grants + spec->grant_count;
         grant++) {
        struct doc *entry = doc_put_object(arena, quotas, NULL);

        doc_put_string(arena, entry, "flavor", grant->flavor);
        doc_put_string(arena, entry, "resource", grant->resource);
        doc_put_string(arena, entry, "nominalQuota",
                       demand_quantity(arena, grant->resource, grant->nominal));
        if (grant->borrowing_limit != AMOUNT_UNLIMITED)
            doc_put_string(arena, entry, "borrowingLimit",
                           demand_quantity(arena, grant->resource, grant->borrowing_limit));
        if (grant->lending_limit != AMOUNT_UNLIMITED)
            doc_put_string(arena, entry, "lendingLimit",
                           demand_quantity(arena, grant->resource, grant->lending_limit));
    }
    for (size_t i = 0; remarks && i < remarks->list.count; i++)
        doc_put_string(arena, doc_ensure_array(arena, understood, "remarks"), NULL,
                       remarks->list.items[i].message);
    return understood;
}
