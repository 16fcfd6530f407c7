#include "reconcile/contenders.h"

#include "dialect/kueue/demands.h"
#include "dialect/queue_spaces.h"
#include "dialect/units.h"
#include "engine/offer.h"
#include "engine/order.h"
#include "reconcile/kueue/admission.h"

static void add_up(struct contender *contender, total *sums, const struct shape *shape,
                   int64_t pods)
{
    METER_EACH(meter)
        sums[meter] += (total)pods * shape->request.basic[meter];
    contender->waiting_pods += sums == contender->asked ? pods : 0;
}

static void add_up_pods(struct contender *contender)
{
    LIST_EACH(pod, &contender->workload->pods, struct pod, member) {
        if (pod_holds_node(&pod->facts))
            add_up(contender, contender->held, pod->facts.shape, 1);
        else if (pod->facts.state == POD_WAITING)
            add_up(contender, contender->asked, pod->facts.shape, 1);
    }
}

static struct contender of_group(const struct reconciler *reconciler, const struct group *group)
{
    const struct managed_pod *first = group_first_waiting(group);
    const struct managed_pod *member =
        first ? first : HEAP_TOP(&group->members, struct managed_pod, seniority);

    if (!member)
        return (struct contender){0};

    const struct object *pod = &member->entry->object;
    struct contender contender = {&group->workload,  pod->namespace, group_title(reconciler, group),
                                  .kind = pod->kind, pod->name,      .waits = first != NULL};

    add_up_pods(&contender);
    return contender;
}

static struct contender of_admission(const struct admission *admission)
{
    const struct ticket *ticket = &admission->ticket;
    const struct doc *stored = admission->entry ? admission->entry->doc : NULL;
    const struct managed_pod *pod =
        LINK_ENTRY(admission->pods.first, struct managed_pod, of_admission);
    const struct object *handle = admission->job     ? &admission->job->object
                                  : pod              ? &pod->entry->object
                                  : admission->entry ? &admission->entry->object
                                                     : NULL;

    if (!handle || condition_holds(doc_get(stored, "status"), "Finished"))
        return (struct contender){0};

    struct contender contender = {&ticket->workload,
                                  admission->namespace,
                                  kueue_title(&ticket->workload),
                                  doc_string(stored, "spec.queueName"),
                                  handle->kind,
                                  handle->name,
                                  .waits = !admission->may_run,
                                  .admitted = admission->may_run};

    if (admission->may_run || admission->leaving)
        add_up_pods(&contender);
    for (size_t i = 0; contender.waits && i < ticket->set_count; i++)
        add_up(&contender, contender.asked, ticket->sets[i].shape, ticket->sets[i].count);
    return contender;
}

static const struct admission *find_admission(struct reconciler *reconciler,
                                              const struct kind *kind, const char *namespace,
                                              const char *name)
{
    const void *entry = store_find(reconciler, kind, namespace, name);

    if (kind_id(kind) == KIND_WORKLOAD) {
        AUTO_FREE char *key = str_printf("%s/%s", namespace, name);

        return map_get(&reconciler->kueue.admissions, key);
    }
    if (!entry || kind_id(kind) < KIND_POD)
        return NULL;
    if (kind_id(kind) > KIND_POD)
        return ((const struct owner_entry *)entry)->admission;

    const struct managed_pod *pod = ((const struct pod_entry *)entry)->managed;

    return pod ? pod->admission : NULL;
}

static const struct managed_pod *find_pod(struct reconciler *reconciler, const struct kind *kind,
                                          const char *namespace, const char *name)
{
    const struct pod_entry *entry =
        kind_id(kind) == KIND_POD ? store_find(reconciler, kind, namespace, name) : NULL;

    return entry ? entry->managed : NULL;
}

static struct reconciler *home_of(const struct shards *shards, const struct kind *kind,
                                  const char *namespace, const char *name)
{
    SHARD_EACH(shard, shards) {
        const struct admission *admission =
            find_admission(shard->reconciler, kind, namespace, name);
        const struct managed_pod *pod = find_pod(shard->reconciler, kind, namespace, name);

        if (admission ? !admission->elsewhere : !pod || !pod_is_elsewhere(shard->reconciler, pod))
            return shard->reconciler;
    }
    return NULL;
}

struct contender contender_of(struct shards *shards, const struct kind *kind, const char *namespace,
                              const char *name)
{
    struct reconciler *reconciler = home_of(shards, kind, namespace, name);

    if (!reconciler)
        return (struct contender){0};

    const struct admission *admission = find_admission(reconciler, kind, namespace, name);
    const struct managed_pod *pod = find_pod(reconciler, kind, namespace, name);
    struct contender contender = admission           ? of_admission(admission)
                                 : pod && pod->group ? of_group(reconciler, pod->group)
                                                     : (struct contender){0};

    contender.reconciler = reconciler;
    if (pod && pod_waits(pod)) {
        contender.namespace = pod->entry->object.namespace;
        contender.kind = kind;
        contender.name = pod->entry->object.name;
    }
    return contender;
}

static int by_turn(const void *left, const void *right)
{
    const struct workload *a = ((const struct contender *)left)->workload;
    const struct workload *b = ((const struct contender *)right)->workload;

    if (a->queue != b->queue)
        return strcmp(a->queue->key, b->queue->key);
    if (a->ticket && b->ticket)
        return ticket_before(a->ticket, b->ticket) ? -1 : 1;
    if (a->bids.count && b->bids.count)
        return order_compare_bids(a->bids.items, b->bids.items);
    if (a->bids.count || b->bids.count)
        return a->bids.count ? -1 : 1;
    return a->age != b->age ? COMPARE(a->age, b->age) : strcmp(a->name, b->name);
}

static bool has_queue(const struct contender *contender)
{
    return contender->workload && contender->workload->queue && *contender->workload->queue->name;
}

static size_t list_pool(struct reconciler *reconciler, struct contender *list)
{
    size_t count = 0;

    MAP_EACH(group, &reconciler->groups, struct group) {
        list[count] = of_group(reconciler, group);
        count += has_queue(&list[count]);
    }
    MAP_EACH(admission, &reconciler->kueue.admissions, struct admission) {
        list[count] = of_admission(admission);
        count += has_queue(&list[count]);
    }
    for (size_t i = 0; i < count; i++)
        list[i].reconciler = reconciler;
    qsort(list, count, sizeof(*list), by_turn);
    return count;
}

struct contender *contenders_list(struct shards *shards, struct arena *arena, size_t *count)
{
    size_t most = 0;

    SHARD_EACH(shard, shards)
        most += shard->reconciler->groups.count + shard->reconciler->kueue.admissions.count;

    struct contender *list = ARENA_NEW(arena, struct contender, most);

    *count = 0;
    SHARD_EACH(shard, shards)
        *count += list_pool(shard->reconciler, list + *count);
    return list;
}

const struct kind *contender_queue_kind(const struct queue *queue)
{
    return queue->kind == QUEUE_DIVIDED  ? space_kind(queue->space)
           : queue->kind == QUEUE_COHORT ? kind_at(KIND_COHORT)
                                         : kind_at(KIND_CLUSTER_QUEUE);
}

static void put_amount(struct arena *arena, struct doc *numbers, const char *key, total amount,
                       int64_t steps)
{
    doc_put(arena, numbers, key, DOC_NUMBER, unit_decimal(arena, amount, steps));
}

static void put_room(struct arena *arena, struct doc *numbers, const struct reason *reason)
{
    doc_put_int(arena, numbers, "nodes", reason->node_count);
    METER_EACH(meter) {
        const struct supply *supply = &reason->supplies[meter];
        const struct unit *unit = unit_of(meter);

        if (!reason->refusals[REFUSAL_LACKS + meter])
            continue;

        struct doc *lack = doc_put_object(arena, doc_ensure_array(arena, numbers, "lacking"), NULL);

        doc_put_string(arena, lack, "resource", unit->resource);
        doc_put_int(arena, lack, "nodes", reason->refusals[REFUSAL_LACKS + meter]);
        put_amount(arena, lack, "asked", supply->asked, unit->steps);
        put_amount(arena, lack, "mostFree", supply->most_free, unit->steps);
        put_amount(arena, lack, "used", supply->used, unit->steps);
        put_amount(arena, lack, "capacity", supply->capacity, unit->steps);
    }
}

static void put_reason(struct arena *arena, struct doc *numbers, const struct reason *reason)
{
    if (reason->pods_needed)
        doc_put_int(arena, numbers, "podsNeeded", reason->pods_needed);
    if (reason->kind == REASON_NO_ROOM || reason->kind == REASON_TOO_FEW_PODS)
        doc_put_int(arena, numbers, "podsFound", reason->pods_found);
    if (reason->kind == REASON_NO_ROOM)
        put_room(arena, numbers, reason);
    if (reason->kind != REASON_LIMIT && reason->kind != REASON_QUOTA)
        return;

    const struct unit *unit = unit_of(reason->meter);

    doc_put_string(arena, numbers, "queue", arena_strdup(arena, reason->queue->name));
    doc_put_string(arena, numbers, "resource", unit->resource);
    put_amount(arena, numbers, "asked", reason->asked, unit->steps);
    put_amount(arena, numbers, "used", reason->held, unit->steps);
    put_amount(arena, numbers, reason->kind == REASON_LIMIT ? "limit" : "quota", reason->bound,
               unit->steps);
}

static void put_denials(struct arena *arena, struct doc *numbers, struct engine *engine,
                        struct ticket *ticket)
{
    SCOPED(offer) struct offer offer = {engine, ticket, EFFORT_EXPLAIN};

    offer_make(&offer);
    VEC_EACH(denial, &offer.denials) {
        if (denial->kind < DENIAL_TOO_LARGE)
            continue;

        struct doc *entry =
            doc_put_object(arena, doc_ensure_array(arena, numbers, "flavors"), NULL);

        doc_put_string(arena, entry, "flavor", arena_strdup(arena, denial->flavor));
        if (denial->kind == DENIAL_NO_ROOM) {
            put_reason(arena, entry, &denial->room);
            continue;
        }

        int64_t steps = demand_steps(denial->resource);

        doc_put_string(arena, entry, "resource", arena_strdup(arena, denial->resource));
        put_amount(arena, entry, "asked", denial->asked, steps);
        put_amount(arena, entry, denial->kind == DENIAL_QUOTA ? "available" : "mostEver",
                   denial->available, steps);
        if (denial->kind == DENIAL_QUOTA) {
            put_amount(arena, entry, "used", denial->used, steps);
            put_amount(arena, entry, "quota", denial->nominal, steps);
        }
    }
}

struct obstacle contender_obstacle(struct arena *arena, const struct contender *contender)
{
    struct reconciler *reconciler = contender->reconciler;
    struct ticket *ticket = contender->workload ? contender->workload->ticket : NULL;
    const struct managed_pod *pod =
        contender->kind
            ? find_pod(reconciler, contender->kind, contender->namespace, contender->name)
            : NULL;
    struct obstacle obstacle = {.numbers = doc_new(arena, DOC_OBJECT, NULL)};
    struct explanation why = {0};

    if (!reconciler)
        return obstacle;
    if (ticket && contender->waits) {
        struct refusal_words words = admission_explain(reconciler, admission_of(ticket));

        why = (struct explanation){words.reason, words.message};
        if (ticket->state == TICKET_WAITING && !admission_of(ticket)->barrier.reason)
            put_denials(arena, obstacle.numbers, reconciler->engine, ticket);
    } else if (pod && pod_waits(pod)) {
        pod_explain(reconciler, pod, &why);
        put_reason(arena, obstacle.numbers, &why.numbers);
    }
    obstacle.reason = arena_strdup(arena, why.reason);
    obstacle.message = arena_strdup(arena, why.message);
    obstacle.engine = why.numbers;
    arena_release(&reconciler->scratch);
    return obstacle;
}
