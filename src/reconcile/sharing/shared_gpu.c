#include "reconcile/sharing/shared_gpu.h"

#include "reconcile/kueue/objects.h"

void sharing_init(struct reconciler *reconciler, const char *default_image)
{
    static const char *const names_of_kai[] = {"kai-scheduler", "runai-scheduler"};
    SCOPED(arena) struct arena arena = {0};
    struct doc pod = {.type = DOC_OBJECT};

    reconciler->sharing.default_image = xstrdup(str_or(default_image, "allot"));
    for (size_t i = 0; i < ARRAY_LEN(names_of_kai); i++) {
        doc_put_string(&arena, doc_put_object(&arena, &pod, "spec"), "schedulerName",
                       names_of_kai[i]);
        reconciler->sharing.serves_kai |= pod_names_scheduler(&pod, reconciler->scheduler_names);
    }
}

const char *sharing_runtime_class(const struct reconciler *reconciler)
{
    const char *name = reconciler->policy.gpu_sharing.runtime_class;

    return kept_doc(reconciler, KIND_RUNTIME_CLASS, name) ? name : NULL;
}

void host_touch(struct reconciler *reconciler, struct gpu_host *host)
{
    list_add(&reconciler->sharing.stale_hosts, &host->stale);
    reconciler->settled = false;
}

static int by_node_name(const void *a, const void *b)
{
    return strcmp((*(struct gpu_host *const *)a)->node->name,
                  (*(struct gpu_host *const *)b)->node->name);
}

void hosts_touch(struct reconciler *reconciler)
{
    VEC(struct gpu_host *) hosts = {0};

    MAP_EACH(host, &reconciler->sharing.hosts, struct gpu_host)
        VEC_PUSH(&hosts, host);
    VEC_SORT(&hosts, by_node_name);
    VEC_EACH(host, &hosts)
        host_touch(reconciler, *host);
    VEC_RELEASE(&hosts);
}

void sharing_review_node(struct reconciler *reconciler, const struct node *node)
{
    struct gpu_host *host = map_get(&reconciler->sharing.hosts, node->name);

    if (host)
        host_touch(reconciler, host);
}

static struct gpu_host *host_for(struct reconciler *reconciler, const char *node)
{
    struct gpu_host *host = map_get(&reconciler->sharing.hosts, node);

    if (!host) {
        host = NEW(struct gpu_host);
        host->node = node_hold(reconciler->engine, node);
        map_put(&reconciler->sharing.hosts, host->node->name, host);
    }
    host_touch(reconciler, host);
    return host;
}

static struct shared_gpu *find_group(const struct gpu_host *host, const char *group)
{
    LIST_EACH(gpu, &host->gpus, struct shared_gpu, of_host) {
        if (str_equal(gpu->group, group))
            return gpu;
    }
    return NULL;
}

static struct shared_gpu *find_slot(const struct gpu_host *host, uint16_t slot)
{
    LIST_EACH(gpu, &host->gpus, struct shared_gpu, of_host) {
        if (gpu->slot == slot)
            return gpu;
    }
    return NULL;
}

uint16_t sharing_device_number(const struct reconciler *reconciler, const struct node *node,
                               uint16_t slot)
{
    const struct gpu_host *host = map_get(&reconciler->sharing.hosts, node->name);
    const struct shared_gpu *gpu = host ? find_slot(host, slot) : NULL;

    return gpu ? gpu->number : slot;
}

static bool is_number_taken(const struct gpu_host *host, uint16_t number)
{
    LIST_EACH(gpu, &host->gpus, struct shared_gpu, of_host) {
        if (gpu->number == number)
            return true;
    }
    return false;
}

/* A slot that was promised while others were still open may lie beyond the node's GPUs. */
static uint16_t number_for(const struct gpu_host *host, uint16_t slot)
{
    const struct node *node = host->node;
    uint16_t number = 0;

    if (slot < node_named_account(node, node->device_spec.resource).capacity &&
        !is_number_taken(host, slot))
        return slot;
    while (is_number_taken(host, number))
        number++;
    return number;
}

static struct shared_gpu *gpu_new(struct reconciler *reconciler, struct gpu_host *host,
                                  uint16_t slot, const char *group)
{
    struct shared_gpu *gpu = NEW(struct shared_gpu);

    *gpu = (struct shared_gpu){host, slot, number_for(host, slot), xstrdup(group)};
    list_add(&host->gpus, &gpu->of_host);
    device_keep(reconciler->engine, host->node, slot, 1);
    return gpu;
}

static void gpu_free(struct reconciler *reconciler, struct shared_gpu *gpu)
{
    device_keep(reconciler->engine, gpu->host->node, gpu->slot, -1);
    chore_cancel(reconciler, &gpu->chore);
    list_remove(&gpu->of_host);
    free(gpu->order.name);
    free(gpu->problem);
    free(gpu->device);
    free(gpu->group);
    free(gpu);
}

struct shared_gpu *shared_gpu_of_group(struct reconciler *reconciler, const char *node,
                                       const char *group)
{
    struct gpu_host *host = host_for(reconciler, node);
    struct shared_gpu *gpu = find_group(host, group);

    return gpu ? gpu : gpu_new(reconciler, host, device_unused_slot(host->node, 0), group);
}

struct shared_gpu *shared_gpu_of_slot(struct reconciler *reconciler, const struct node *node,
                                      uint16_t slot, uint64_t seed)
{
    struct gpu_host *host = host_for(reconciler, node->name);
    SCOPED(arena) struct arena arena = {0};
    const char *group;

    if (find_slot(host, slot))
        return find_slot(host, slot);
    do
        group = gpu_group_name(&arena, hash_string(seed++, node->name));
    while (find_group(host, group));
    return gpu_new(reconciler, host, slot, group);
}

struct reservation_pod *shared_gpu_holder(const struct shared_gpu *gpu)
{
    LIST_EACH(pod, &gpu->reservations, struct reservation_pod, of_gpu) {
        if (!pod->ended && !pod->condemned && (!pod->wanted || str_equal(pod->wanted, pod->device)))
            return pod;
    }
    return NULL;
}

static bool has_use_between(const struct shared_gpu *gpu, enum sharer_step first,
                            enum sharer_step last)
{
    LIST_EACH(use, &gpu->uses, struct gpu_use, of_gpu) {
        if (use->sharer->step >= first && use->sharer->step <= last)
            return true;
    }
    return false;
}

bool shared_gpu_is_pinned(const struct shared_gpu *gpu)
{
    LIST_EACH(use, &gpu->uses, struct gpu_use, of_gpu) {
        const struct sharer *sharer = use->sharer;

        if (sharer->step == SHARER_BOUND || (sharer->step == SHARER_PREPARED &&
                                             sharer->entry->managed->binding != BINDING_PREPARING))
            return true;
    }
    return false;
}

bool shared_gpu_is_awaited(const struct shared_gpu *gpu)
{
    return has_use_between(gpu, SHARER_AWAITS_DEVICES, SHARER_AWAITS_DEVICES);
}

void shared_gpu_fail(struct reconciler *reconciler, struct shared_gpu *gpu, const char *why)
{
    LIST_EACH(use, &gpu->uses, struct gpu_use, of_gpu)
        sharer_fail(reconciler, use->sharer, why);
}

static void wake(struct reconciler *reconciler, struct chore *chore)
{
    host_touch(reconciler, CONTAINER_OF(chore, struct gpu_host, alarm));
}

static const struct chore_type alarm_chore = {URGENCY_DECISION, .wake = wake};

static void host_free(struct reconciler *reconciler, struct gpu_host *host)
{
    LIST_EACH(gpu, &host->gpus, struct shared_gpu, of_host)
        gpu_free(reconciler, gpu);
    chore_cancel(reconciler, &host->alarm);
    list_remove(&host->stale);
    map_remove(&reconciler->sharing.hosts, host->node->name);
    node_drop(reconciler->engine, host->node);
    free(host);
}

/* Returns when that is next needed. */
static int64_t tend_gpus(struct reconciler *reconciler, struct gpu_host *host)
{
    int64_t next_ms = NEVER;
    bool any_lost = false;

    LIST_EACH(gpu, &host->gpus, struct shared_gpu, of_host) {
        int64_t at_ms = lost_gpu_settle(reconciler, gpu);

        next_ms = LESSER(next_ms, at_ms);
        any_lost |= gpu->lost;
    }
    /* The kubelet would hand out the lost GPU as a free one. */
    devices_close(reconciler->engine, host->node, any_lost);
    LIST_EACH(gpu, &host->gpus, struct shared_gpu, of_host) {
        if (any_lost && (gpu->lost || !shared_gpu_is_pinned(gpu)))
            shared_gpu_fail(reconciler, gpu, "the reservation of a shared GPU there was lost");

        int64_t at_ms = reservations_settle(reconciler, gpu);

        next_ms = LESSER(next_ms, at_ms);
    }
    return next_ms;
}

static void settle_host(struct reconciler *reconciler, struct gpu_host *host)
{
    bool elsewhere = node_is_elsewhere(reconciler, host->node->name);
    int64_t next_ms = elsewhere ? NEVER : tend_gpus(reconciler, host);

    LIST_EACH(gpu, &host->gpus, struct shared_gpu, of_host) {
        /* One that is being made keeps the node from its new pool until it is answered. */
        if (elsewhere && !gpu->chore.in_flight) {
            chore_cancel(reconciler, &gpu->chore);
            free(STEAL(gpu->order.name));
            gpu->deadline_ms = 0;
        }
        LIST_EACH(use, &gpu->uses, struct gpu_use, of_gpu)
            sharer_settle(reconciler, use->sharer);
        if (!gpu->uses.count && !gpu->reservations.count && !gpu->order.name)
            gpu_free(reconciler, gpu);
    }
    chore_cancel(reconciler, &host->alarm);
    if (!host->gpus.count)
        host_free(reconciler, host);
    else if (next_ms != NEVER)
        chore_want_after(reconciler, &host->alarm, &alarm_chore,
                         GREATER(next_ms - reconciler->now_ms, 1));
}

void sharing_settle(struct reconciler *reconciler)
{
    struct gpu_host *host;

    while ((host = LIST_POP(&reconciler->sharing.stale_hosts, struct gpu_host, stale))) {
        settle_host(reconciler, host);
        arena_release(&reconciler->scratch);
    }
}

void sharing_release(struct reconciler *reconciler)
{
    struct sharing_state *sharing = &reconciler->sharing;

    hosts_touch(reconciler);
    LIST_EACH(host, &sharing->stale_hosts, struct gpu_host, stale)
        host_free(reconciler, host);
    chore_cancel(reconciler, &sharing->preparing);
    map_release(&sharing->hosts);
    free(sharing->default_image);
}
