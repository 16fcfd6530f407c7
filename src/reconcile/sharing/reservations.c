/* A reservation pod's life.
 *
 *     ordered --the watch shows it--> seen --it reports--> holder --no user is left--> deleted
 *        |                             | it fails, or its time is up                     ^
 *        +--a read finds none: forgotten      +--> condemned ----------------------------+
 *
 * An order is repeated only under the same name, so a lost answer makes no duplicate. Only a pod
 * that the watch has shown is deleted, and it counts until the watch shows it gone, so a late event
 * never makes a deleted one look usable. */
#include "reconcile/sharing/shared_gpu.h"

enum {
    ORDER_CHECK_MS = 5000
};

/* Seeing them. */

static void forget(struct reconciler *reconciler, struct pod_entry *entry)
{
    struct reservation_pod *pod = STEAL(entry->reservation);

    if (!pod)
        return;
    host_touch(reconciler, pod->gpu->host);
    list_remove(&pod->of_gpu);
    pod_set(reconciler->engine, &entry->pod, &(struct pod_facts){0});
    shape_drop(reconciler->engine, pod->shape);
    free(pod->device);
    free(pod->wanted);
    free(pod->trouble);
    free(pod);
}

static void adopt(struct reconciler *reconciler, struct pod_entry *entry, const struct doc *doc,
                  struct shared_gpu *gpu)
{
    struct shape_spec spec;
    struct error ignored;

    forget(reconciler, entry);
    pod_read_shape(&reconciler->scratch, doc, &spec, &ignored);
    entry->reservation = NEW(struct reservation_pod);
    *entry->reservation =
        (struct reservation_pod){entry, gpu, shape_hold(reconciler->engine, &spec)};
    list_add(&gpu->reservations, &entry->reservation->of_gpu);
    if (str_equal(gpu->order.name, entry->object.name))
        free(STEAL(gpu->order.name));
}

bool reservation_observe(struct reconciler *reconciler, struct pod_entry *entry,
                         const struct doc *doc)
{
    struct gpu_reservation seen;

    /* Those of a KAI that runs beside allot are whole GPUs in use, like any other. */
    if (!gpu_reservation_read(doc, &seen) ||
        (!seen.made_by_allot && !reconciler->sharing.serves_kai)) {
        forget(reconciler, entry);
        return false;
    }

    struct shared_gpu *gpu = shared_gpu_of_group(reconciler, seen.node, seen.group);

    if (!entry->reservation || entry->reservation->gpu != gpu)
        adopt(reconciler, entry, doc, gpu);

    struct reservation_pod *pod = entry->reservation;

    xstrset(&pod->device, seen.device);
    xstrset(&pod->wanted, seen.wanted);
    xstrset(&pod->trouble, seen.trouble);
    pod->ended = seen.ended;
    pod->failing = seen.failing;
    return true;
}

/* Writing them. */

static bool wants_reservation(const struct reconciler *reconciler, const struct shared_gpu *gpu)
{
    if (prerequisites_under_way(reconciler))
        return false;
    return gpu->lost ? lost_gpu_wants_reservation(reconciler, gpu)
                     : !gpu->reservations.count && shared_gpu_is_awaited(gpu);
}

static struct reservation_pod *next_to_delete(const struct shared_gpu *gpu)
{
    LIST_EACH(pod, &gpu->reservations, struct reservation_pod, of_gpu) {
        if (!pod->deleted && (pod->condemned || !gpu->uses.count))
            return pod;
    }
    return NULL;
}

static bool draft_deletion(struct reservation_pod *pod, struct intent *intent)
{
    pod->condemned = true;
    intent_fill_deletion(intent, &pod->entry->object);
    doc_put_int(&intent->arena, intent->body, "gracePeriodSeconds", 0);
    return true;
}

static struct object ordered_pod(const struct shared_gpu *gpu)
{
    return (struct object){kind_at(KIND_POD), .namespace = GPU_RESERVATION_NAMESPACE,
                           .name = gpu->order.name};
}

static bool draft_order(struct reconciler *reconciler, struct shared_gpu *gpu,
                        struct intent *intent)
{
    struct arena *arena = &reconciler->scratch;
    const char *node = gpu->host->node->name;

    while (!gpu->order.name) {
        const char *name = gpu_reservation_name(arena, node, gpu->group, gpu->orders++);

        if (!store_find(reconciler, kind_at(KIND_POD), GPU_RESERVATION_NAMESPACE, name))
            gpu->order = (struct reservation_order){xstrdup(name)};
    }

    struct object subject = ordered_pod(gpu);
    struct gpu_reservation_order order = {
        .name = gpu->order.name,
        .group = gpu->group,
        .node = node,
        .image = str_or(reconciler->policy.gpu_sharing.image, reconciler->sharing.default_image),
        .runtime_class = sharing_runtime_class(reconciler),
        .wanted = gpu->lost ? gpu->device : NULL,
    };

    return intent_fill(intent, INTENT_CREATE, &subject, gpu_reservation_write(arena, &order));
}

static bool draft(struct reconciler *reconciler, struct chore *chore, struct intent *intent)
{
    struct shared_gpu *gpu = CONTAINER_OF(chore, struct shared_gpu, chore);
    struct reservation_pod *surplus = next_to_delete(gpu);
    struct object ordered = ordered_pod(gpu);

    /* Settling it will ask again. */
    if (gpu->host->stale.list)
        return false;
    if (surplus)
        return draft_deletion(surplus, intent);
    if (!(gpu->order.name && gpu->order.accepted) && wants_reservation(reconciler, gpu))
        return draft_order(reconciler, gpu, intent);
    return gpu->order.name && reconciler->now_ms >= gpu->order.check_ms &&
           intent_fill(intent, INTENT_READ, &ordered, NULL);
}

static void give_up(struct reconciler *reconciler, struct shared_gpu *gpu, const char *why)
{
    shared_gpu_fail(reconciler, gpu, why);
    if (gpu->lost)
        lost_gpu_rest(reconciler, gpu);
    gpu->deadline_ms = 0;
    host_touch(reconciler, gpu->host);
}

static bool finish_order(struct reconciler *reconciler, struct shared_gpu *gpu,
                         const struct outcome *outcome)
{
    free(STEAL(gpu->problem));
    if (outcome_ok(outcome) || outcome->status == 409) {
        gpu->order.accepted = true;
        return false;
    }
    gpu->problem = str_printf("its reservation pod cannot be created: %.400s",
                              str_or(outcome->problem, "no reason was given"));
    if (!outcome->status || outcome->status >= 500 || outcome->status == 429) {
        gpu->order.unsure = true;
        return true;
    }
    if (!gpu->order.unsure)
        free(STEAL(gpu->order.name));
    if (!prerequisites_want(reconciler))
        give_up(reconciler, gpu, gpu->problem);
    return false;
}

static bool finish_deletion(struct shared_gpu *gpu, const struct intent *intent,
                            const struct outcome *outcome)
{
    if (!outcome_ok(outcome) && outcome->status != 404)
        return true;
    LIST_EACH(pod, &gpu->reservations, struct reservation_pod, of_gpu)
        pod->deleted |= str_equal(pod->entry->object.uid, intent->subject.uid);
    return false;
}

static bool finish(struct reconciler *reconciler, struct chore *chore, const struct intent *intent,
                   const struct outcome *outcome)
{
    struct shared_gpu *gpu = CONTAINER_OF(chore, struct shared_gpu, chore);

    host_touch(reconciler, gpu->host);
    if (intent->type == INTENT_DELETE)
        return finish_deletion(gpu, intent, outcome);
    /* The watch may be quicker than the answer. */
    if (!gpu->order.name)
        return false;
    gpu->order.check_ms = reconciler->now_ms + ORDER_CHECK_MS;
    if (intent->type == INTENT_CREATE)
        return finish_order(reconciler, gpu, outcome);
    if (outcome->status == 404)
        free(STEAL(gpu->order.name));
    return false;
}

static const struct chore_type reservation_chore = {URGENCY_DECISION, draft, finish};

/* Judging them. */

/* The slot stands for one of them. Any other takes a GPU of its own. */
static void book(struct reconciler *reconciler, const struct shared_gpu *gpu)
{
    LIST_EACH(pod, &gpu->reservations, struct reservation_pod, of_gpu) {
        struct pod_facts extra = {POD_PLACED, pod->shape, gpu->host->node};

        pod_set(reconciler->engine, &pod->entry->pod,
                pod->of_gpu.previous ? &extra : &(struct pod_facts){0});
    }
}

static void condemn(struct reconciler *reconciler, struct reservation_pod *pod, const char *what)
{
    pod->condemned = true;
    if (!pod->device)
        prerequisites_want(reconciler);
    give_up(reconciler, pod->gpu,
            arena_printf(&reconciler->scratch, "reservation pod %s %s%s%.400s",
                         pod->entry->object.key, what, pod->trouble ? ": " : "",
                         str_or(pod->trouble, "")));
}

/* One that pods run on is left alone, whatever it says. */
static bool has_yet_to_report(const struct reservation_pod *pod)
{
    return !pod->device && !pod->condemned && (pod->wanted || !shared_gpu_is_pinned(pod->gpu));
}

static void time_out(struct reconciler *reconciler, struct shared_gpu *gpu)
{
    struct arena *arena = &reconciler->scratch;
    long long seconds = reconciler->policy.gpu_sharing.reservation_timeout_ms / SECOND_MS;

    LIST_EACH(pod, &gpu->reservations, struct reservation_pod, of_gpu) {
        if (has_yet_to_report(pod))
            condemn(reconciler, pod, arena_printf(arena, "reported no GPU within %llds", seconds));
    }
    give_up(reconciler, gpu,
            gpu->problem ? gpu->problem
                         : arena_printf(arena, "no GPU was reserved within %llds", seconds));
}

static bool awaits_report(const struct reconciler *reconciler, const struct shared_gpu *gpu)
{
    const struct reservation_pod *holder = shared_gpu_holder(gpu);

    if (!gpu->lost)
        return shared_gpu_is_awaited(gpu) && !(holder && holder->device);
    LIST_EACH(pod, &gpu->reservations, struct reservation_pod, of_gpu) {
        if (has_yet_to_report(pod))
            return true;
    }
    return gpu->order.name && reconciler->now_ms >= gpu->resting_ms;
}

int64_t reservations_settle(struct reconciler *reconciler, struct shared_gpu *gpu)
{
    book(reconciler, gpu);
    LIST_EACH(pod, &gpu->reservations, struct reservation_pod, of_gpu) {
        if (has_yet_to_report(pod) && (pod->ended || pod->failing))
            condemn(reconciler, pod, "failed");
        pod->condemned |= pod->ended;
    }
    if (!awaits_report(reconciler, gpu))
        gpu->deadline_ms = 0;
    else if (!gpu->deadline_ms)
        gpu->deadline_ms =
            reconciler->now_ms + reconciler->policy.gpu_sharing.reservation_timeout_ms;
    else if (reconciler->now_ms >= gpu->deadline_ms)
        time_out(reconciler, gpu);

    bool orders = wants_reservation(reconciler, gpu);
    bool checks = gpu->order.name && reconciler->now_ms >= gpu->order.check_ms;

    if (orders && !store_find(reconciler, kind_at(KIND_NAMESPACE), NULL, GPU_RESERVATION_NAMESPACE))
        prerequisites_want(reconciler);
    if (orders || checks || next_to_delete(gpu))
        chore_want(reconciler, &gpu->chore, &reservation_chore);
    return LESSER(gpu->deadline_ms ? gpu->deadline_ms : NEVER,
                  gpu->order.name && !checks ? gpu->order.check_ms : NEVER);
}
