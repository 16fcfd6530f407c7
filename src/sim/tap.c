/* The simulated API server behind a tap. A write that seemed to fail is repeated, so this server
 * must refuse what is done already, and answer reads. */
#include "sim/world.h"

static int serve(struct sim *sim, const struct intent *intent, struct arena *arena,
                 const struct doc **read)
{
    const struct reference *subject = &intent->subject;
    const struct sim_object *object =
        sim_find(sim, intent->kind, subject->namespace, subject->name);

    if (!object && intent->type != INTENT_CREATE && intent->type != INTENT_EVENT)
        return 404;
    if (object && (intent->type == INTENT_CREATE || (intent->type == INTENT_BIND && object->node)))
        return 409;
    if (intent->type == INTENT_READ)
        *read = sim_describe(sim, arena, object);
    else
        sim_apply(sim, intent);
    return 200;
}

bool sim_apply_tapped(struct sim *sim, const struct intent *intent, struct arena *arena,
                      struct outcome *outcome)
{
    struct sim_fault fault = sim->options.tap->interfere(sim->options.tap, intent);

    if (!fault.fails || fault.happens)
        outcome->status = serve(sim, intent, arena, &outcome->object);
    if (fault.fails)
        *outcome = (struct outcome){fault.status, "it was made to fail"};
    return !fault.crashes;
}

void sim_tell_tap(struct sim *sim, const struct sim_object *object, bool removed)
{
    SCOPED(arena) struct arena arena = {0};
    struct sim_tap *tap = sim->options.tap;

    if (tap)
        tap->see(tap, sim->now_ms, object->kind, sim_describe(sim, &arena, object), removed);
}
