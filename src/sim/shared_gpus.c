/* Reservation pods, as kubelets would run them: each reports a device at once, and goes at once.
 * They are kept out of the list of pods, so no result shows them. */
#include "dialect/core/fraction.h"
#include "dialect/kai/gpu_reservation.h"
#include "sim/world.h"

static char *key_of(const char *node, const char *group)
{
    return str_printf("%s/%s", node, group);
}

bool reservation_start(struct sim *sim, struct sim_object *pod)
{
    struct arena *arena = &sim->arena;
    struct gpu_reservation reservation;

    if (!gpu_reservation_read(pod->doc, &reservation))
        return false;

    AUTO_FREE char *key = key_of(reservation.node, reservation.group);

    if (!reservation.device) {
        const char *device = str_or(reservation.wanted, arena_printf(arena, "GPU-%s", pod->uid));

        pod->doc = doc_merge(arena, pod->doc, gpu_reservation_report(arena, NULL, device));
    }
    pod->phase = SIM_RUNNING;
    pod->node = reservation.node;
    pod->reserved_group = arena_strdup(arena, key);
    map_put(&sim->reserved_groups, pod->reserved_group, pod);
    list_remove(&pod->listed);
    sim_publish(sim, pod);
    return true;
}

void reservations_supply(struct sim *sim)
{
    struct arena *arena = &sim->arena;

    for (struct sim_object *pod;
         (pod = LIST_POP(&sim->came_bound, struct sim_object, came_bound));) {
        struct gpu_groups groups = {0};

        if (fraction_is_asked(pod->doc))
            groups = gpu_groups_read(arena, pod->doc);
        for (size_t i = 0; i < groups.count; i++) {
            AUTO_FREE char *key = key_of(pod->node, groups.names[i]);

            if (map_get(&sim->reserved_groups, key))
                continue;

            struct gpu_reservation_order order = {
                gpu_reservation_name(arena, pod->node, groups.names[i], 0), groups.names[i],
                pod->node};

            if (!sim_find(sim, pod->kind, GPU_RESERVATION_NAMESPACE, order.name))
                reservation_start(sim,
                                  sim_create(sim, pod->kind, GPU_RESERVATION_NAMESPACE, order.name,
                                             gpu_reservation_write(arena, &order)));
        }
    }
}
