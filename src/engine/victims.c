#include "engine/victims.h"

#include "engine/engine.h"

#include <assert.h>

static const struct cost free_of_cost = {.priority = INT64_MIN, .age = INT64_MAX};

int cost_compare(const struct cost *a, const struct cost *b)
{
    if (a->ready_ms != b->ready_ms)
        return COMPARE(a->ready_ms, b->ready_ms);
    if (a->guaranteed != b->guaranteed)
        return COMPARE(a->guaranteed, b->guaranteed);
    if (a->provokes != b->provokes)
        return COMPARE(a->provokes, b->provokes);
    if (a->gpus != b->gpus)
        return COMPARE(a->gpus, b->gpus);
    if (a->tier != b->tier)
        return COMPARE(a->tier, b->tier);
    if (a->priority != b->priority)
        return COMPARE(a->priority, b->priority);
    if (a->lost_work != b->lost_work)
        return COMPARE(a->lost_work, b->lost_work);
    if (a->cores != b->cores)
        return COMPARE(a->cores, b->cores);
    return a->pods != b->pods ? COMPARE(a->pods, b->pods) : COMPARE(b->age, a->age);
}

static void cost_add(struct cost *sum, const struct cost *part)
{
    sum->ready_ms = GREATER(sum->ready_ms, part->ready_ms);
    sum->tier = GREATER(sum->tier, part->tier);
    sum->guaranteed |= part->guaranteed;
    sum->provokes |= part->provokes;
    sum->gpus += part->gpus;
    sum->priority = GREATER(sum->priority, part->priority);
    sum->lost_work += part->lost_work;
    sum->cores += part->cores;
    sum->pods += part->pods;
    sum->age = LESSER(sum->age, part->age);
}

struct cost victims_cost(const struct victims *victims, size_t mark)
{
    struct cost sum = free_of_cost;

    for (size_t i = mark; i < victims->pieces.count; i++) {
        if (!victims->pieces.items[i].spared)
            cost_add(&sum, &victims->pieces.items[i].cost);
    }
    return sum;
}

static struct cost cost_of_pod(const struct engine *engine, const struct pod *pod)
{
    /* A core weighs a hundredth of a GPU, so that work without GPUs is compared too. */
    const int64_t *request = pod->facts.shape->request.basic;
    double size =
        (double)request[METER_GPU] / GPU_UNIT + (double)request[METER_CPU] / CPU_UNIT / 100;

    const struct workload *workload = pod->facts.workload;
    const struct pod *lowest = HEAP_TOP(&workload->queue->lane->evictable, struct pod, slot);

    return (struct cost){.provokes = pod->facts.recreated && engine->policy.preempt && lowest &&
                                     lowest->facts.workload->priority < workload->priority,
                         .gpus = request[METER_GPU],
                         .priority = workload->priority,
                         .lost_work =
                             size * (double)GREATER(engine->now_ms - pod->facts.started_ms, 0),
                         .pods = 1,
                         .age = pod->facts.age};
}

/* The highest set that losing the pod would leave below its minimum, or NULL. */
static struct pod_set *set_that_needs(const struct pod *pod)
{
    struct pod_set *highest = NULL;

    if (pod->facts.workload->ticket)
        return pod->set;
    for (struct pod_set *set = pod->set; set && set->started == set->minimum; set = set->parent)
        highest = set;
    for (struct pod_set *set = pod->set; set; set = set->parent)
        highest = pod_set_whole(set) ? highest : set;
    return highest;
}

static void add_to_prey(struct prey *prey, const struct pod *pod)
{
    METER_EACH(meter)
        prey->amounts[meter] += pod->facts.shape->request.basic[meter];
    prey->started_ms =
        prey->pod ? LESSER(prey->started_ms, pod->facts.started_ms) : pod->facts.started_ms;
    prey->won_ms = GREATER(prey->won_ms, pod->won_ms);
    prey->may_be_running |= !pod->facts.unconfirmed || pod->sent;
    if (!prey->pod || pod->facts.age < prey->pod->facts.age)
        prey->pod = pod;
}

static void apply_right(struct cost *cost, struct right right, const struct pod *pod)
{
    cost->tier = right.tier;
    cost->guaranteed = right.tier == TIER_GUARANTEED;
    /* Work within its fair share has the right to reclaim. */
    cost->provokes |= pod->facts.recreated && right.rival && right.tier != TIER_OVER_SHARE;
}

static bool budget_allows(const struct pod *pod, int64_t more)
{
    return !pod->facts.budget || pod->facts.budget->taken + more <= pod->facts.budget->allowed;
}

struct cost victims_quote(const struct claimant *claimant, const struct pod *pod)
{
    struct prey prey = {0};

    claimant->engine->steps++;
    if (!pod->facts.workload || pod->facts.state != POD_PLACED || pod->doomed)
        return (struct cost){.tier = TIER_NO_RIGHT};

    add_to_prey(&prey, pod);

    struct right right =
        budget_allows(pod, 1) ? rights_over(claimant, &prey) : (struct right){TIER_NO_RIGHT};
    bool waits = claimant->actions & ACTION_WAIT;

    if (right.tier == TIER_NO_RIGHT && (!waits || pod->facts.workload == claimant->bid->workload))
        return (struct cost){.tier = TIER_NO_RIGHT};
    if (right.tier == TIER_NO_RIGHT)
        return (struct cost){.ready_ms = pod_ends_ms(pod),
                             .gpus = pod->facts.shape->request.basic[METER_GPU],
                             .pods = 1,
                             .age = pod->facts.age};
    /* Work that may be evicted is not waited for, and need not drain. */
    if (waits)
        return free_of_cost;

    struct cost cost = cost_of_pod(claimant->engine, pod);

    cost.cores = set_that_needs(pod) != NULL;
    apply_right(&cost, right, pod);
    return cost;
}

static void doom(struct engine *engine, struct pod *pod, int sign)
{
    const struct workload *workload = pod->facts.workload;

    engine->steps++;
    pod->doomed = sign > 0;
    node_book(engine, pod->facts.node, pod->facts.shape, BOOK_LEAVING, sign);
    queue_shift(workload->queue->lane, pod->facts.shape, workload->preemptible, -sign);
    pod_set_count(pod->set, -sign, 0);
    if (pod->facts.budget)
        pod->facts.budget->taken += sign;
}

static void doom_piece(struct victims *victims, const struct piece *piece, int sign)
{
    const struct ticket *ticket = victims->pods.items[piece->first]->facts.workload->ticket;

    if (ticket && piece->core)
        ticket_lift(ticket, sign);
    for (size_t i = 0; i < piece->count; i++)
        doom(victims->claimant->engine, victims->pods.items[piece->first + i], sign);
}

/* The two queues whose largest victim a piece bears on. Either may be NULL. */
static struct queue *queue_of_piece(const struct victims *victims, const struct piece *piece,
                                    int which)
{
    struct queue *lane = victims->pods.items[piece->first]->facts.workload->queue->lane;

    return which == 0 ? lane : piece->right.rival != lane ? piece->right.rival : NULL;
}

static void push_piece(struct victims *victims, struct piece piece, const total *amounts)
{
    for (int which = 0; which < 2; which++) {
        struct queue *queue = queue_of_piece(victims, &piece, which);

        for (int meter = 0; queue && meter < METER_COUNT; meter++) {
            piece.former_largest[which][meter] = queue->largest_victim[meter];
            queue->largest_victim[meter] = GREATER(queue->largest_victim[meter], amounts[meter]);
        }
    }
    doom_piece(victims, &piece, 1);
    VEC_PUSH(&victims->pieces, piece);
}

/* Makes a piece of the pods from `first` on. On failure the caller undoes to its mark. */
static bool close_piece(struct victims *victims, uint32_t first, bool core)
{
    struct piece piece = {first, victims->pods.count - first, core, .cost = free_of_cost};
    struct prey prey = {.core = core};
    bool allowed = true;

    for (size_t i = first; i < victims->pods.count; i++) {
        const struct pod *pod = victims->pods.items[i];
        struct cost cost = cost_of_pod(victims->claimant->engine, pod);

        add_to_prey(&prey, pod);
        cost_add(&piece.cost, &cost);
    }
    assert(prey.pod);
    piece.right = rights_over(victims->claimant, &prey);
    if (piece.right.tier == TIER_NO_RIGHT)
        return false;
    apply_right(&piece.cost, piece.right, prey.pod);
    piece.cost.cores = core;
    push_piece(victims, piece, prey.amounts);
    for (size_t i = first; i < victims->pods.count; i++)
        allowed &= budget_allows(victims->pods.items[i], 0);
    return allowed;
}

static bool take_alone(struct victims *victims, struct pod *pod)
{
    VEC_PUSH(&victims->pods, pod);
    return close_piece(victims, victims->pods.count - 1, false);
}

static bool runs_under(const struct pod *pod, const struct pod_set *top)
{
    const struct pod_set *set = pod->set;

    while (set && set != top)
        set = set->parent;
    return (set || !top->parent) && pod->facts.state == POD_PLACED && !pod->doomed;
}

static bool take_set(struct victims *victims, const struct pod *pod, const struct pod_set *set)
{
    const struct workload *workload = pod->facts.workload;

    /* Pods that were promised a place would be left without their gang. */
    if (workload->holds.count)
        return false;
    LIST_EACH(other, &workload->pods, struct pod, member) {
        if (other != pod && runs_under(other, set) && !set_that_needs(other) &&
            !take_alone(victims, other))
            return false;
    }

    uint32_t first = victims->pods.count;

    LIST_EACH(other, &workload->pods, struct pod, member) {
        if (runs_under(other, set))
            VEC_PUSH(&victims->pods, other);
    }
    return close_piece(victims, first, true);
}

static bool await(struct victims *victims, struct pod *pod)
{
    static const total nothing[METER_COUNT] = {0};
    struct piece piece = {victims->pods.count, 1, .cost = victims_quote(victims->claimant, pod)};

    if (piece.cost.tier == TIER_NO_RIGHT)
        return false;
    VEC_PUSH(&victims->pods, pod);
    push_piece(victims, piece, nothing);
    return true;
}

bool victims_take(struct victims *victims, struct pod *pod)
{
    size_t mark = victims->pieces.count;

    if (victims->claimant->actions & ACTION_WAIT)
        return await(victims, pod);

    const struct pod_set *set = set_that_needs(pod);

    if (set ? take_set(victims, pod, set) : take_alone(victims, pod))
        return true;
    victims_undo_to(victims, mark);
    return false;
}

void victims_undo_to(struct victims *victims, size_t mark)
{
    while (victims->pieces.count > mark) {
        const struct piece *piece = &VEC_LAST(&victims->pieces);

        if (!piece->spared)
            doom_piece(victims, piece, -1);
        for (int which = 0; which < 2; which++) {
            struct queue *queue = queue_of_piece(victims, piece, which);

            if (queue)
                memcpy(queue->largest_victim, piece->former_largest[which],
                       sizeof(queue->largest_victim));
        }
        victims->pieces.count--;
    }
    victims->pods.count =
        mark ? VEC_LAST(&victims->pieces).first + VEC_LAST(&victims->pieces).count : 0;
}

bool victims_spare(struct victims *victims, struct piece *piece, bool spared)
{
    doom_piece(victims, piece, spared ? -1 : 1);
    for (const struct pod_set *set = victims->pods.items[piece->first]->set;
         spared && !piece->core && set; set = set->parent) {
        if (!pod_set_whole(set)) {
            doom_piece(victims, piece, 1);
            return false;
        }
    }
    piece->spared = spared;
    return true;
}

void victims_release(struct victims *victims)
{
    victims_undo_to(victims, 0);
    VEC_RELEASE(&victims->pieces);
    VEC_RELEASE(&victims->pods);
}
