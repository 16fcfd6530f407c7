/* Where the pods of a Workload that is placed by topology lie, and which of its nodes are lost.
 *
 * The engine keeps the nodes; the status only tells of them. It is written again when a pod lies
 * outside what it says, and not when pods merely end. */
#include "dialect/kueue/topology_assignment.h"
#include "dialect/levels.h"
#include "engine/seats.h"
#include "reconcile/kueue/admission.h"

/* For room in its domain that was lost in some other way than with a node that it names. */
#define MENDING_PATIENCE_MS MINUTE_MS

static const struct topology *topology_of(const struct engine *engine, const struct ticket_set *set)
{
    const char *name = set->placed ? ticket_set_topology(engine, set) : NULL;

    return name ? topology_find(engine, name) : NULL;
}

void admission_watch_nodes(struct reconciler *reconciler, struct admission *admission)
{
    const struct ticket *ticket = &admission->ticket;

    for (size_t i = 0; ticket->state == TICKET_HOLDING && i < ticket->set_count; i++) {
        if (topology_of(reconciler->engine, &ticket->sets[i]) ||
            (ticket->sets[i].placed && set_wish_binds(&ticket->sets[i].wish))) {
            list_add(&reconciler->kueue.in_domains, &admission->in_domains);
            return;
        }
    }
    list_remove(&admission->in_domains);
    admission->short_since_ms = 0;
}

void admissions_follow_nodes(struct reconciler *reconciler)
{
    if (reconciler->kueue.nodes_version == reconciler->engine->nodes_version)
        return;
    reconciler->kueue.nodes_version = reconciler->engine->nodes_version;
    LIST_EACH(admission, &reconciler->kueue.in_domains, struct admission, in_domains)
        admission_touch(reconciler, admission);
}

static bool is_lost(const struct node *node)
{
    VEC_EACH(taint, &node->taints) {
        if (str_equal(taint->key, "node.kubernetes.io/not-ready") ||
            str_equal(taint->key, "node.kubernetes.io/unreachable"))
            return true;
    }
    return !node->present;
}

static struct topology_assignment held_by(struct arena *arena, const struct ticket *ticket,
                                          const struct ticket_set *set,
                                          const struct topology *topology)
{
    const struct node **nodes =
        ARENA_NEW(arena, const struct node *, ticket->workload.pods.count + 1);
    size_t count = 0;

    LIST_EACH(pod, &ticket->workload.pods, struct pod, member) {
        if (seats_pod_is_of(pod, set) && !is_lost(pod->facts.node))
            nodes[count++] = pod->facts.node;
    }
    return assignment_of_nodes(arena, topology, nodes, count);
}

static void list_lost_hosts(struct arena *arena, const struct engine *engine,
                            const struct topology_assignment *stored, struct doc *list)
{
    SCOPED(map) struct map sound = {0};

    LIST_EACH(node, &engine->present_nodes, struct node, listed) {
        if (pairs_get(node->labels, HOSTNAME_LABEL) && !is_lost(node))
            map_put(&sound, pairs_get(node->labels, HOSTNAME_LABEL), node);
    }
    for (size_t i = 0; i < stored->domain_count; i++) {
        const char *host = stored->domains[i].values[stored->level_count - 1];

        if (!map_get(&sound, host) && !doc_find(list, "name", host))
            doc_put_string(arena, doc_put_object(arena, list, NULL), "name", host);
    }
}

void admission_describe_domains(const struct situation *situation, struct status_edit *edit)
{
    const struct engine *engine = situation->reconciler->engine;
    const struct ticket *ticket = &situation->admission->ticket;
    struct doc *lost = doc_new(edit->arena, DOC_ARRAY, NULL);

    if (!situation->admission->in_domains.list)
        return;
    for (const struct ticket_set *set = ticket->sets; set < ticket->sets + ticket->set_count;
         set++) {
        const struct topology *topology = topology_of(engine, set);
        struct doc *entry =
            doc_find(doc_at(edit->status, "admission.podSetAssignments"), "name", set->name);

        if (!topology || !entry || !set->granted)
            continue;

        struct topology_assignment held = held_by(edit->arena, ticket, set, topology);
        struct topology_assignment stored =
            assignment_read(edit->arena, doc_get(entry, "topologyAssignment"));

        if (held.pods >= set->granted && !assignment_covers(&stored, &held))
            doc_set(
                entry, "topologyAssignment",
                assignment_write(edit->arena, &held, doc_string(situation->stored, "apiVersion")));
        if (held.pods < set->granted && assignment_is_of_hosts(&stored))
            list_lost_hosts(edit->arena, engine, &stored, lost);
    }
    doc_remove(edit->status, "unhealthyNodes");
    if (doc_first(lost))
        doc_set(edit->status, "unhealthyNodes", lost);
}

const char *admission_beyond_mending(struct situation *situation, const struct status_edit *edit)
{
    struct admission *admission = situation->admission;
    const struct ticket *ticket = &admission->ticket;
    const char *lost = doc_string(doc_first(doc_get(edit->status, "unhealthyNodes")), "name");
    bool is_short = admission->in_domains.list && seats_are_short(ticket), confined = false;

    for (const struct ticket_set *set = ticket->sets; set < ticket->sets + ticket->set_count; set++)
        confined |=
            set_wish_binds(&set->wish) && (int64_t)set->seats.count < seats_wanted(ticket, set);
    if (is_short && lost)
        return arena_printf(edit->arena,
                            "its node %s is lost, and no other in its domain has the room", lost);
    if (!is_short || !confined) {
        admission->short_since_ms = 0;
        return NULL;
    }
    if (!admission->short_since_ms)
        admission->short_since_ms = situation->reconciler->now_ms;
    return step_is_due(situation, admission->short_since_ms + MENDING_PATIENCE_MS)
               ? "it has lost room that no node in its domain can replace"
               : NULL;
}
