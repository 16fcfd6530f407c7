#include "dialect/kueue/explain.h"

#include "dialect/kai/explain.h"
#include "dialect/kueue/demands.h"
#include "dialect/kueue/queues.h"

enum {
    MOST_DENIALS = 8
};

static const char *amount_words(struct arena *arena, const struct denial *denial, total amount)
{
    return demand_quantity(arena, denial->resource, amount);
}

static const char *quota_words(struct arena *arena, const struct queue *queue,
                               const struct denial *denial)
{
    const char *need = arena_printf(
        arena, "needs %s %s%s%s%s", amount_words(arena, denial, denial->asked), denial->resource,
        str_equal(denial->flavor, IMPLICIT_FLAVOR) ? "" : " in flavor '",
        str_equal(denial->flavor, IMPLICIT_FLAVOR) ? "" : denial->flavor,
        str_equal(denial->flavor, IMPLICIT_FLAVOR) ? "" : "'");

    if (denial->kind == DENIAL_TOO_LARGE)
        return arena_printf(arena, "%s, more than the %s that ClusterQueue '%s' could ever have",
                            need, amount_words(arena, denial, denial->available), queue->name);
    return arena_printf(
        arena, "%s, but ClusterQueue '%s' has %s available (%s of its nominal %s used)", need,
        queue->name, amount_words(arena, denial, denial->available),
        amount_words(arena, denial, denial->used), amount_words(arena, denial, denial->nominal));
}

static const char *topology_words(struct arena *arena, const struct denial *denial)
{
    static const char *const phrases[] = {
        [TOPOLOGY_MISSING] = "has no topologyName, and it asks to be placed by topology",
        [TOPOLOGY_LACKS_LEVEL] = "has a topology without the level",
        [TOPOLOGY_LEVEL_TOO_WIDE] =
            "has a topology in which its slices would be wider than what holds them, at the level",
        [TOPOLOGY_UNASKED] = "is kept for pods that ask to be placed by topology",
        [TOPOLOGY_NOT_SHARED] = "is not that of the other pod set of its group"};

    if (!denial->flavor)
        return "it requires a topology level, but asks for no resource of a flavor that has a "
               "topology";
    return arena_printf(arena, "flavor '%s' %s%s%.320s%s", denial->flavor,
                        phrases[denial->topology], denial->level ? " '" : "",
                        str_or(denial->level, ""), denial->level ? "'" : "");
}

static const char *denial_words(struct arena *arena, const struct queue *queue,
                                const struct denial *denial)
{
    struct explanation room = {.numbers = denial->room};

    switch (denial->kind) {
    case DENIAL_UNCOVERED:
        return arena_printf(arena, "it asks for %s, which ClusterQueue '%s' does not cover",
                            denial->resource, queue->name);
    case DENIAL_TAINT:
        return arena_printf(arena, "flavor '%s' has a taint that it does not tolerate",
                            denial->flavor);
    case DENIAL_SELECTOR:
        return arena_printf(arena, "flavor '%s' does not match its node selector or affinity",
                            denial->flavor);
    case DENIAL_TOPOLOGY:
        return topology_words(arena, denial);
    case DENIAL_NO_ROOM:
        explain(arena, NULL, 0, &room);
        return denial->flavor
                   ? arena_printf(arena, "flavor '%s' has the quota but not the nodes: %s",
                                  denial->flavor, room.message)
                   : arena_printf(arena, "it has the quota but not the nodes: %s", room.message);
    default:
        return quota_words(arena, queue, denial);
    }
}

struct refusal_words explain_ticket(struct arena *arena, struct engine *engine,
                                    struct ticket *ticket)
{
    static const char *const reasons[] = {
        [DENIAL_UNCOVERED] = "NoMatchingFlavor",     [DENIAL_TAINT] = "NoMatchingFlavor",
        [DENIAL_SELECTOR] = "NoMatchingFlavor",      [DENIAL_TOPOLOGY] = "NoMatchingFlavor",
        [DENIAL_TOO_LARGE] = "ExceedsMaxQuota",      [DENIAL_QUOTA] = "WaitingForQuota",
        [DENIAL_NO_ROOM] = "TopologyPlacementFailed"};
    SCOPED(offer) struct offer offer = {engine, ticket, EFFORT_EXPLAIN};
    SCOPED(text) struct text message = {0};
    enum denial_kind nearest = DENIAL_UNCOVERED;
    size_t shown = 0;

    if (offer_make(&offer))
        return (struct refusal_words){0};
    VEC_EACH(denial, &offer.denials) {
        const char *words = denial_words(arena, ticket->workload.queue, denial);

        nearest = GREATER(nearest, denial->kind);
        if (!strstr(text_string(&message), words) && shown++ < MOST_DENIALS)
            text_printf(&message, "%s%s", message.length ? "; " : "", words);
    }
    return (struct refusal_words){reasons[nearest], arena_strdup(arena, text_string(&message)),
                                  nearest < DENIAL_QUOTA};
}
