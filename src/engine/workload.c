#include "engine/workload.h"

#include "engine/engine.h"
#include "engine/order.h"
#include "engine/seats.h"

struct charge pod_charge(const struct pod *pod)
{
    enum pod_state state = pod->facts.state;
    bool holds = pod_holds_node(&pod->facts), waits = state == POD_WAITING && pod->set;
    bool heading = (holds && !pod_counts_as_leaving(pod)) || pod->hold;

    if (pod->seat)
        return (struct charge){.heading = heading};
    return (struct charge){
        .allocated = holds,
        .non_preemptible = holds && !pod->facts.workload->preemptible,
        .requested = waits || state == POD_PLACED,
        .heading = heading,
        .firm = heading && !pod->facts.workload->preemptible,
        .running = state == POD_PLACED,
        .waiting = waits,
        .coming = pod->hold || (state == POD_PLACED && pod->facts.unconfirmed),
    };
}

static struct charge difference(struct charge after, struct charge before)
{
    return (struct charge){
        after.allocated - before.allocated, after.non_preemptible - before.non_preemptible,
        after.requested - before.requested, after.heading - before.heading,
        after.firm - before.firm,           after.running - before.running,
        after.waiting - before.waiting,     after.coming - before.coming};
}

static void charge_queue(struct engine *engine, const struct pod *pod, struct charge after,
                         struct charge before)
{
    struct charge change = difference(after, before);

    if (memcmp(&change, &(struct charge){0}, sizeof(change)) != 0)
        queue_charge(engine, pod->facts.workload->queue->lane, &pod->facts.shape->request, change);
}

void pod_set_count(struct pod_set *set, int started, int waiting)
{
    for (; set && (started || waiting); set = set->parent) {
        int was_whole = pod_set_whole(set), was_ready = pod_set_ready(set);

        set->started += started;
        set->waiting += waiting;
        started = pod_set_whole(set) - was_whole;
        waiting = pod_set_ready(set) - was_ready - started;
    }
}

static void count_pod(struct engine *engine, const struct pod *pod, int sign)
{
    enum pod_state state = pod->facts.state;

    if (pod->facts.workload->ticket)
        seats_count_pod(engine, pod, sign);
    pod->facts.workload->placed += state == POD_PLACED ? sign : 0;
    pod_set_count(pod->set, sign * (state == POD_PLACED || state == POD_SUCCEEDED || pod->hold),
                  sign * (state == POD_WAITING && !pod->hold));
}

static struct run *run_for(struct pod_set *set, struct shape *shape)
{
    LIST_EACH(run, &set->runs, struct run, link) {
        if (run->shape == shape)
            return run;
    }

    struct run *run = NEW(struct run);

    *run = (struct run){.set = set, .shape = shape, .pods.before = order_waiting_pod_before};
    list_add(&set->runs, &run->link);
    return run;
}

static void join_set(struct engine *engine, struct pod *pod)
{
    struct workload *workload = pod->facts.workload;

    bids_withdraw(engine, workload);
    pod->set = workload->gang.sets.count == 1 ? workload->sets
                                              : map_get(&workload->leaves, pod->facts.role);
    count_pod(engine, pod, 1);
    if (pod->facts.state == POD_PLACED && workload->preemptible)
        heap_put(&workload->queue->lane->evictable, &pod->slot);
    if (pod->set && pod->facts.state == POD_WAITING && !pod->hold) {
        pod->run = run_for(pod->set, pod->facts.shape);
        heap_put(&pod->run->pods, &pod->slot);
    }
}

static void leave_set(struct engine *engine, struct pod *pod)
{
    bids_withdraw(engine, pod->facts.workload);

    struct run *run = STEAL(pod->run);

    count_pod(engine, pod, -1);
    pod->set = NULL;
    if (pod->facts.state == POD_PLACED)
        heap_remove(&pod->facts.workload->queue->lane->evictable, &pod->slot);
    if (!run)
        return;
    heap_remove(&run->pods, &pod->slot);
    if (!run->pods.slots.count) {
        list_remove(&run->link);
        heap_release(&run->pods);
        free(run);
    }
}

static bool facts_equal(const struct pod_facts *a, const struct pod_facts *b)
{
    return a->state == b->state && a->shape == b->shape && a->node == b->node &&
           a->workload == b->workload && str_equal(a->role, b->role) && a->rank == b->rank &&
           a->age == b->age && a->index == b->index && a->started_ms == b->started_ms &&
           a->limit_ms == b->limit_ms && a->grace_ms == b->grace_ms &&
           a->gone_by_ms == b->gone_by_ms && a->budget == b->budget &&
           a->recreated == b->recreated && a->evicted == b->evicted &&
           a->unconfirmed == b->unconfirmed;
}

/* Books (1) or unbooks (-1) all that the pod is to its node. */
static void book_on_node(struct engine *engine, struct pod *pod, int sign)
{
    const struct pod_facts *facts = &pod->facts;

    if (!facts->node)
        return;
    node_book(engine, facts->node, facts->shape, BOOK_USED, sign);
    if (!facts->workload)
        node_count_foreign(engine, facts->node, facts->shape, sign);
    if (pod_counts_as_leaving(pod)) {
        node_book(engine, facts->node, facts->shape, BOOK_LEAVING, sign);
        (sign > 0 ? heap_put : heap_remove)(&engine->leavers, &pod->slot);
    }
}

/* A pod that stays where it is must not look like freed room, or every waiting line would wake. */
static void note_move(struct engine *engine, struct pod *pod, const struct pod_facts *old)
{
    const struct pod_facts *new = &pod->facts;
    bool moved = old->node != new->node || old->shape != new->shape;

    if (old->node && (moved || old->state != new->state)) {
        node_note_change(engine, old->node,
                         moved || old->node->promised.count || old->node->devices.count);
        crowds_stir(engine, old->shape);
    }
    /* A device that it opens has room for others. */
    if (new->node && moved) {
        node_note_change(engine, new->node, new->shape->fraction.count);
        crowds_stir(engine, new->shape);
    }
    if (new->node)
        list_add(&new->node->pods, &pod->on_node);
    else
        list_remove(&pod->on_node);
    /* Work that ends by itself is a change in demand, which an eviction is not, nor a failed start.
     */
    if (old->state == POD_PLACED && new->state != POD_PLACED &&new->state != POD_WAITING &&
        !new->evicted && !new->backs_off && !pod->seat)
        engine_note_new_demand(engine);
    engine->sweep_wanted = true;
}

static void change_facts(struct engine *engine, struct pod *pod, const struct pod_facts *new,
                         bool stuck)
{
    struct pod_facts old = pod->facts;
    struct charge charged = {0};

    if (old.workload) {
        charged = pod_charge(pod);
        leave_set(engine, pod);
        if (old.workload != new->workload || old.shape != new->shape) {
            charge_queue(engine, pod, (struct charge){0}, charged);
            charged = (struct charge){0};
        }
    }
    book_on_node(engine, pod, -1);
    pod->facts = *new;
    pod->stuck = stuck;
    book_on_node(engine, pod, 1);
    note_move(engine, pod, &old);
    if (new->workload) {
        list_add(&new->workload->pods, &pod->member);
        join_set(engine, pod);
        charge_queue(engine, pod, pod_charge(pod), charged);
    } else {
        list_remove(&pod->member);
    }
    if (new->workload || new->node)
        list_add(&engine->pods, &pod->listed);
    else
        list_remove(&pod->listed);
}

/* A fraction stays on the devices that it has, unless it is told which. */
static struct shape *landed(const struct pod_facts *old, const struct pod_facts *new)
{
    const struct fraction *fraction = &new->shape->fraction;
    uint16_t slots[FRACTION_MAX_DEVICES];

    if (!new->node || !fraction->count)
        return new->shape->base;
    if (fraction->landed)
        return shape_land(new->shape, new->node, fraction->devices);
    if (old->node == new->node && old->shape->fraction.count == fraction->count)
        return shape_land(new->shape, new->node, old->shape->fraction.devices);
    devices_force(new->node, fraction, slots);
    return shape_land(new->shape, new->node, slots);
}

void pod_set(struct engine *engine, struct pod *pod, const struct pod_facts *facts)
{
    struct pod_facts old = pod->facts, new = *facts;

    if (!pod_holds_node(&new))
        new.node = NULL;
    if (new.shape)
        new.shape = landed(&old, &new);
    if (facts_equal(&old, &new))
        return;
    if (pod->hold)
        hold_drop(engine, pod->hold);
    /* Its promised pods may no longer make a whole gang. */
    if (old.workload && old.workload->holds.first && old.state != POD_WAITING)
        list_add(&engine->holds_to_review,
                 &LINK_ENTRY(old.workload->holds.first, struct room_hold, of_workload)->to_review);
    shape_share(new.shape);
    if (new.node)
        new.node->users++;
    if (new.role)
        new.role = intern(&engine->names, new.role);
    change_facts(engine, pod, &new, false);
    if (old.state == POD_LEAVING && new.state == POD_PLACED &&new.workload)
        holds_make_way(engine, pod);
    packing_note_pod(engine, pod);
    shape_drop(engine, old.shape);
    node_drop(engine, old.node);
    if (old.role)
        intern_drop(&engine->names, old.role);
}

void pod_place(struct engine *engine, struct pod *pod, struct spot spot)
{
    struct pod_facts facts = pod->facts;

    facts.state = POD_PLACED;
    facts.node = spot.node;
    facts.shape = spot.shape;
    facts.started_ms = engine->now_ms;
    facts.unconfirmed = true;
    reservation_drop(engine, facts.workload->reservation);
    pod_set(engine, pod, &facts);
}

void pod_promise(struct engine *engine, struct pod *pod, struct room_hold *hold, struct spot spot)
{
    struct workload *workload = pod->facts.workload;
    struct node *former = pod->promised_node, *node = spot.node;
    const struct shape *former_shape = pod->promised_shape;
    struct charge charged = pod_charge(pod);

    leave_set(engine, pod);
    pod->hold = hold;
    pod->promised_node = node;
    pod->promised_shape = spot.shape;
    crowds_stir(engine, pod->facts.shape);
    join_set(engine, pod);
    charge_queue(engine, pod, pod_charge(pod), charged);
    if (node) {
        node->users++;
        node_book(engine, node, spot.shape, BOOK_PROMISED, 1);
        node_note_change(engine, node, false);
        list_add(&node->promised, &pod->on_node);
        reservation_drop(engine, workload->reservation);
    } else {
        list_remove(&pod->on_node);
        node_book(engine, former, former_shape, BOOK_PROMISED, -1);
        node_note_change(engine, former, true);
        node_drop(engine, former);
    }
    list_add(&engine->changed_workloads, &workload->changed);
}

void pods_settle_leavers(struct engine *engine)
{
    struct pod *pod;

    while ((pod = HEAP_TOP(&engine->leavers, struct pod, slot)) &&
           pod->facts.gone_by_ms + engine->policy.patience_ms <= engine->now_ms) {
        struct pod_facts facts = pod->facts;

        change_facts(engine, pod, &facts, true);
        node_note_change(engine, facts.node, false);
        crowds_stir(engine, facts.shape);
    }
}

static void clear_sets(struct workload *workload)
{
    gang_release(&workload->gang);
    map_release(&workload->leaves);
    free(STEAL(workload->sets));
}

static void build_sets(struct workload *workload, const struct gang *gang)
{
    struct pod_set *sets = xcalloc(gang->sets.count, sizeof(*sets));

    workload->gang = gang_copy(gang);
    workload->sets = sets;
    workload->has_wishes = false;
    /* Backward, so that children are complete before their parent and stay in their order. */
    for (size_t i = gang->sets.count; i-- > 0;) {
        const struct gang_set *declared = &workload->gang.sets.items[i];
        struct pod_set *set = &sets[i];
        int64_t children = 0;

        for (const struct pod_set *child = set->first_child; child; child = child->next_sibling) {
            children++;
            set->started += pod_set_whole(child);
        }
        workload->has_wishes |= declared->wish.topology != NULL;
        set->name = declared->name;
        set->minimum = declared->minimum == GANG_ALL ? children : declared->minimum;
        if (i == 0)
            break;
        set->parent = &sets[declared->parent];
        set->next_sibling = set->parent->first_child;
        set->parent->first_child = set;
        if (!children)
            map_put(&workload->leaves, set->name, set);
    }
}

void workload_set(struct engine *engine, struct workload *workload,
                  const struct workload_spec *spec)
{
    struct queue *former_queue = workload->queue;

    if (workload->age != spec->age ||
        memcmp(&workload->terms, &spec->terms, sizeof(spec->terms)) != 0) {
        bids_withdraw(engine, workload);
        workload->age = spec->age;
        workload->terms = spec->terms;
        engine->sweep_wanted = true;
    }
    if (former_queue && str_equal(former_queue->name, spec->queue) &&
        former_queue->space == spec->queue_space && workload->priority == spec->priority &&
        workload->preemptible == spec->preemptible && gang_equal(&workload->gang, spec->gang))
        return;
    holds_drop_all(engine, workload);
    reservation_drop(engine, workload->reservation);
    LIST_EACH(pod, &workload->pods, struct pod, member) {
        charge_queue(engine, pod, (struct charge){0}, pod_charge(pod));
        leave_set(engine, pod);
    }
    workload->queue = workload->ticket ? queue_hold_kind(engine, QUEUE_ADMITTING, spec->queue)
                                       : queue_hold(engine, spec->queue_space, spec->queue);
    workload->priority = spec->priority;
    workload->preemptible = spec->preemptible;
    clear_sets(workload);
    build_sets(workload, spec->gang);
    LIST_EACH(pod, &workload->pods, struct pod, member) {
        join_set(engine, pod);
        charge_queue(engine, pod, pod_charge(pod), (struct charge){0});
    }
    queue_drop(engine, former_queue);
}

void workload_clear(struct engine *engine, struct workload *workload)
{
    bids_withdraw(engine, workload);
    reservation_drop(engine, workload->reservation);
    list_remove(&workload->holds_changed);
    list_remove(&workload->broken);
    list_remove(&workload->stale);
    list_remove(&workload->changed);
    queue_drop(engine, workload->queue);
    clear_sets(workload);
    *workload = (struct workload){.name = workload->name};
}

void workload_usage(struct engine *engine, const struct workload *workload, struct usage *usage)
{
    LIST_EACH(pod, &workload->pods, struct pod, member)
        usage_charge(&engine->names, usage, &pod->facts.shape->request, pod_charge(pod));
}
