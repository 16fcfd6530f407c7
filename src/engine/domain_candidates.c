#include "engine/domain_candidates.h"

#include "engine/engine.h"

static struct topology *required_topology(const struct offer *offer, int *level)
{
    const struct ticket *ticket = offer->ticket;

    for (const struct ticket_set *set = ticket->sets; set < ticket->sets + ticket->set_count;
         set++) {
        struct topology *topology =
            set->placed ? topology_find(offer->engine, ticket_set_topology(offer->engine, set))
                        : NULL;

        *level = topology ? topology_level(topology, set->wish.required) : LEVEL_NONE;
        if (*level != LEVEL_NONE)
            return topology;
    }
    return NULL;
}

static int by_pods(const void *left, const void *right)
{
    const struct domain_candidates *a = left, *b = right;

    if (!a->pods != !b->pods)
        return a->pods ? -1 : 1;
    return a->pods != b->pods ? COMPARE(a->pods, b->pods) : COMPARE(a->domain, b->domain);
}

struct candidates_by_domain candidates_by_domain_of(const struct candidates *all)
{
    struct candidates_by_domain domains = {0};
    int level;
    struct topology *topology = required_topology(all->offer, &level);

    if (!topology)
        return domains;
    topology_refresh(all->offer->engine, topology);
    VEC_EACH(candidate, &all->list) {
        LIST_EACH(pod, &candidate->ticket->workload.pods, struct pod, member) {
            uint32_t id = pod->facts.state == POD_PLACED
                              ? topology_domain(topology, pod->facts.node, level)
                              : 0;

            while (domains.list.count < id)
                VEC_PUSH(&domains.list, {domains.list.count + 1, .candidates.offer = all->offer});

            struct domain_candidates *domain = id ? &domains.list.items[id - 1] : NULL;

            if (!domain ||
                (domain->pods && VEC_LAST(&domain->candidates.list).ticket == candidate->ticket))
                continue;
            domain->pods += (int64_t)candidate->ticket->workload.pods.count;
            VEC_PUSH(&domain->candidates.list, *candidate);
        }
    }
    VEC_SORT(&domains.list, by_pods);
    while (domains.list.count && !VEC_LAST(&domains.list).pods)
        domains.list.count--;
    VEC_EACH(domain, &domains.list) {
        VEC_EACH(charge, &all->contested)
            VEC_PUSH(&domain->candidates.contested, *charge);
    }
    return domains;
}

void candidates_by_domain_release(struct candidates_by_domain *domains)
{
    VEC_EACH(domain, &domains->list)
        candidates_release(&domain->candidates);
    VEC_RELEASE(&domains->list);
}
