/* A shared GPU whose reservation went while pods run on it.
 *
 * The kubelet now takes it for free, so its node gets no new GPU work. The pods are left running,
 * and allot wins the GPU back: it makes one reservation after another, keeping those that got other
 * GPUs, until one reports the right one. The GPUs of one node are searched for in turn, or each
 * search could sit on the other's device. */
#include "reconcile/sharing/shared_gpu.h"

#include "dialect/units.h"

#define REST_MS (5 * MINUTE_MS)

static bool is_miss(const struct reservation_pod *pod)
{
    return pod->wanted && !str_equal(pod->wanted, pod->device);
}

static bool is_searching(const struct shared_gpu *gpu)
{
    LIST_EACH(pod, &gpu->reservations, struct reservation_pod, of_gpu) {
        if (is_miss(pod) || pod->ended)
            return true;
    }
    return gpu->order.name != NULL;
}

static bool all_have_missed(const struct shared_gpu *gpu)
{
    LIST_EACH(pod, &gpu->reservations, struct reservation_pod, of_gpu) {
        if (!pod->device || pod->condemned || pod->ended)
            return false;
    }
    return true;
}

/* To the kubelet, an open slot without a reservation is free too. */
static bool kubelet_has_free_gpu(const struct gpu_host *host)
{
    VEC_EACH(named, &host->node->named) {
        if (str_equal(named->name, NVIDIA_GPU) &&
            named->account.booked[BOOK_USED] < named->account.capacity)
            return true;
    }
    LIST_EACH(gpu, &host->gpus, struct shared_gpu, of_host) {
        if (!gpu->reservations.count)
            return true;
    }
    return false;
}

bool lost_gpu_wants_reservation(const struct reconciler *reconciler, const struct shared_gpu *gpu)
{
    LIST_EACH(other, &gpu->host->gpus, struct shared_gpu, of_host) {
        if (other != gpu && is_searching(other) && !is_searching(gpu))
            return false;
    }
    return gpu->device && gpu->host->node->present && reconciler->now_ms >= gpu->resting_ms &&
           all_have_missed(gpu) && kubelet_has_free_gpu(gpu->host);
}

static void drop_misses(struct shared_gpu *gpu)
{
    LIST_EACH(pod, &gpu->reservations, struct reservation_pod, of_gpu)
        pod->condemned |= is_miss(pod);
}

void lost_gpu_rest(struct reconciler *reconciler, struct shared_gpu *gpu)
{
    drop_misses(gpu);
    gpu->resting_ms = reconciler->finite ? NEVER : reconciler->now_ms + REST_MS;
}

static void tell_users(struct reconciler *reconciler, const struct shared_gpu *gpu)
{
    const char *note =
        gpu->lost
            ? arena_printf(&reconciler->scratch,
                           "the reservation of its shared GPU is gone; it keeps running, and node "
                           "%s takes no new GPU work until %sthe pods of GPU group %s have ended",
                           gpu->host->node->name, gpu->device ? "the GPU is won back or " : "",
                           gpu->group)
            : "its shared GPU is reserved again";

    LIST_EACH(use, &gpu->uses, struct gpu_use, of_gpu) {
        if (use->sharer->step == SHARER_BOUND)
            chores_tell(reconciler, &use->sharer->entry->object, gpu->lost,
                        gpu->lost ? "GpuReservationLost" : "GpuReservationRestored", note);
    }
}

int64_t lost_gpu_settle(struct reconciler *reconciler, struct shared_gpu *gpu)
{
    const struct reservation_pod *holder = shared_gpu_holder(gpu);
    bool was_lost = gpu->lost;

    gpu->lost = !holder && shared_gpu_is_pinned(gpu);
    if (holder && holder->device)
        xstrset(&gpu->device, holder->device);
    if (gpu->lost != was_lost)
        tell_users(reconciler, gpu);
    if (!gpu->lost) {
        drop_misses(gpu);
        gpu->resting_ms = 0;
        return NEVER;
    }
    /* Somebody else has it. */
    if (gpu->reservations.count && !gpu->order.name && all_have_missed(gpu) &&
        !kubelet_has_free_gpu(gpu->host))
        lost_gpu_rest(reconciler, gpu);
    return gpu->resting_ms > reconciler->now_ms ? gpu->resting_ms : NEVER;
}
