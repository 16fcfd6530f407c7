/* The work that waits, one entry for each gang, Workload or lone pod. Only those that are shown are
 * explained. */
#include "base/timestamp.h"
#include "format/json.h"
#include "reconcile/kueue/admission.h"
#include "reconcile/overview.h"
#include "reconcile/state.h"

struct waiter {
    const void *identity;
    struct reconciler *reconciler;
    const struct managed_pod *pod; /* its oldest that waits; */
    struct admission *admission;   /* or, instead, what has yet to be admitted */
    const char *key, *queue;
    int64_t since_ns, pods;
    total gpus;
    size_t place; /* in its queue */
};

struct waiters {
    struct arena arena;
    struct reconciler *reconciler; /* that is being looked through */
    struct map by_identity;
    VEC(struct waiter *) all;
};

static struct waiter *add_waiter(struct waiters *waiters, const void *identity,
                                 const struct workload *workload)
{
    struct waiter *waiter = ARENA_NEW(&waiters->arena, struct waiter, 1);

    waiter->identity = identity;
    waiter->reconciler = waiters->reconciler;
    waiter->queue = workload && workload->queue ? workload->queue->name : "";
    map_put_bytes(&waiters->by_identity, &waiter->identity, sizeof(identity), waiter);
    VEC_PUSH(&waiters->all, waiter);
    return waiter;
}

static void note_admission(struct waiters *waiters, struct admission *admission)
{
    const struct doc *stored = admission->entry ? admission->entry->doc : NULL;
    const struct ticket *ticket = &admission->ticket;

    if (admission->may_run || admission->elsewhere || (!stored && !admission->barrier.reason) ||
        condition_holds(doc_get(stored, "status"), "Finished"))
        return;

    struct waiter *waiter = add_waiter(waiters, admission, &ticket->workload);

    waiter->admission = admission;
    waiter->key = admission->key;
    waiter->since_ns = stored ? meta_age(stored) : admission->job ? admission->job->meta.age : 0;
    for (size_t i = 0; i < ticket->set_count; i++) {
        const struct ticket_set *set = &ticket->sets[i];

        waiter->pods += set->count;
        waiter->gpus += (total)set->count * set->shape->request.basic[METER_GPU];
    }
}

static void note_pod(struct waiters *waiters, const struct managed_pod *pod)
{
    const struct pod_entry *entry = pod->entry;
    const struct workload *workload = pod->group       ? &pod->group->workload
                                      : pod->admission ? &pod->admission->ticket.workload
                                                       : NULL;
    const void *identity = pod->admission ? (const void *)pod->admission
                           : pod->group   ? (const void *)pod->group
                                          : pod;
    struct waiter *waiter = map_get_bytes(&waiters->by_identity, &identity, sizeof(identity));

    if (!waiter)
        waiter = add_waiter(waiters, identity, workload);
    if (waiter->admission)
        return;
    if (!waiter->pod || pod->meta.age < waiter->since_ns ||
        (pod->meta.age == waiter->since_ns && strcmp(entry->object.key, waiter->key) < 0)) {
        waiter->pod = pod;
        waiter->key = entry->object.key;
        waiter->since_ns = pod->meta.age;
    }
    waiter->pods++;
    if (entry->shape)
        waiter->gpus += entry->shape->request.basic[METER_GPU];
}

/* While all places are 0, this is the order of age. */
static int by_place(const void *left, const void *right)
{
    const struct waiter *a = *(struct waiter *const *)left, *b = *(struct waiter *const *)right;

    return a->place != b->place         ? COMPARE(a->place, b->place)
           : a->since_ns != b->since_ns ? COMPARE(a->since_ns, b->since_ns)
                                        : strcmp(a->key, b->key);
}

/* So that one queue's flood hides no other queue's work. */
static void deal_out(struct waiters *waiters)
{
    SCOPED(map) struct map last_of_queue = {0};

    VEC_SORT(&waiters->all, by_place);
    VEC_EACH(waiter, &waiters->all) {
        const struct waiter *last = map_get(&last_of_queue, (*waiter)->queue);

        (*waiter)->place = last ? last->place + 1 : 0;
        map_put(&last_of_queue, (*waiter)->queue, *waiter);
    }
    VEC_SORT(&waiters->all, by_place);
}

static void put_words(struct arena *arena, struct doc *row, const char *namespace, const char *name,
                      const char *reason, const char *message)
{
    doc_put_string(arena, row, "namespace", namespace);
    doc_put_string(arena, row, "name", arena_strdup(arena, name));
    doc_put_string(arena, row, "reason", arena_strdup(arena, reason));
    doc_put_string(arena, row, "message", arena_strdup(arena, message));
}

static void put_explanation(struct reconciler *reconciler, struct arena *arena, struct doc *row,
                            const struct waiter *waiter)
{
    if (waiter->admission) {
        struct refusal_words words = admission_explain(reconciler, waiter->admission);

        put_words(arena, row, waiter->admission->namespace,
                  kueue_title(&waiter->admission->ticket.workload), words.reason, words.message);
        return;
    }

    const struct managed_pod *pod = waiter->pod;
    const struct managed_pod *first = pod->group ? group_first_waiting(pod->group) : NULL;
    const char *name = pod->group       ? group_title(reconciler, pod->group)
                       : pod->admission ? kueue_title(&pod->admission->ticket.workload)
                                        : pod->entry->object.name;
    struct explanation why;

    pod_explain(reconciler, first ? first : pod, &why);
    put_words(arena, row, pod->entry->object.namespace, name, why.reason, why.message);
}

static void put_waiter(struct reconciler *reconciler, struct arena *arena, struct doc *row,
                       const struct waiter *waiter)
{
    SCOPED(text) struct text since = {0};

    put_explanation(reconciler, arena, row, waiter);
    arena_release(&reconciler->scratch);
    if (waiter->since_ns > 0)
        timestamp_add(&since, waiter->since_ns, 0);
    doc_put_string(arena, row, "queue", str_or(waiter->queue, NULL));
    doc_put_string(arena, row, "since", arena_strdup(arena, since.bytes));
    doc_put_int(arena, row, "pods", waiter->pods);
    overview_put_gpus(arena, row, "gpus", waiter->gpus);
}

static void gather(struct waiters *waiters, struct reconciler *reconciler)
{
    waiters->reconciler = reconciler;
    MAP_EACH(admission, &reconciler->kueue.admissions, struct admission)
        note_admission(waiters, admission);
    MAP_EACH(entry, &reconciler->shelves[KIND_POD].objects, struct pod_entry) {
        const struct managed_pod *pod = entry->managed;

        if (pod && !pod_is_elsewhere(reconciler, pod) &&
            (pod->binding == BINDING_PREPARING ||
             (!pod_holds_node(&entry->pod.facts) && pod_waits(pod))))
            note_pod(waiters, pod);
    }
}

void overview_waiting(struct shards *shards, struct text *json)
{
    struct waiters waiters = {0};
    struct arena *arena = &waiters.arena;
    struct doc answer = {.type = DOC_OBJECT};
    total gpus = 0;

    SHARD_EACH(shard, shards)
        gather(&waiters, shard->reconciler);
    deal_out(&waiters);
    VEC_EACH(waiter, &waiters.all)
        gpus += (*waiter)->gpus;
    doc_put_int(arena, &answer, "total", waiters.all.count);
    overview_put_gpus(arena, &answer, "gpus", gpus);

    struct doc *rows = doc_put_array(arena, &answer, "waiting");

    for (size_t i = 0; i < waiters.all.count && i < OVERVIEW_MOST_WAITING; i++)
        put_waiter(waiters.all.items[i]->reconciler, arena, doc_put_object(arena, rows, NULL),
                   waiters.all.items[i]);
    json_write(json, &answer);
    VEC_RELEASE(&waiters.all);
    map_release(&waiters.by_identity);
    arena_release(arena);
}
