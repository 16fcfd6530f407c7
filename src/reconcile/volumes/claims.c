/* The one write that a claim is owed once its first pod has a node: a claimRef on the volume that
 * was chosen for it, or else the node on which to make one. Kubernetes' controllers do the rest.
 *
 * The choice counts from the moment that it is made. The write names the version that it was made
 * for, so it cannot undo what another scheduler chose meanwhile. */
#include "reconcile/volumes/objects.h"

enum {
    MOST_TRIES = 6,
    FIRST_SETBACK_MS = 5000,
    MOST_DOUBLINGS = 6
};

struct claim_errand {
    struct claim_entry *claim;
    struct volume_entry *volume; /* or NULL */
    char *node;                  /* or NULL */
    char *failure;               /* then it has neither */
    struct chore chore;
};

/* Placement repeats itself, so it would choose the same node again for ever. */
struct claim_setback {
    struct claim_entry *claim;
    VEC(char *) nodes;
    int doublings;
    struct chore expiry;
};

const char *claim_node(const struct claim_entry *claim)
{
    return claim->errand && claim->errand->node ? claim->errand->node
                                                : claim->reading.selected_node;
}

struct volume_entry *claim_chosen_volume(const struct claim_entry *claim)
{
    return claim->errand ? claim->errand->volume : NULL;
}

const char *claim_write_failure(const struct claim_entry *claim)
{
    return claim->errand ? claim->errand->failure : NULL;
}

/* The errand itself stays as long as its claim, since its chore may be finishing. */
void claim_drop_choice(struct reconciler *reconciler, struct claim_entry *claim)
{
    struct claim_errand *errand = claim->errand;

    if (!errand)
        return;

    struct volume_entry *volume = STEAL(errand->volume);

    chore_cancel(reconciler, &errand->chore);
    free(STEAL(errand->node));
    free(STEAL(errand->failure));
    if (volume) {
        volume->chosen_for = NULL;
        volume_reoffer(reconciler, volume);
    }
    claim_notify(reconciler, claim);
}

void claim_withdraw_choice(struct reconciler *reconciler, struct claim_entry *claim)
{
    const struct claim_errand *errand = claim->errand;

    if (errand && (errand->volume || errand->node) && !errand->chore.in_flight)
        claim_drop_choice(reconciler, claim);
}

static bool draft(struct reconciler *reconciler, struct chore *chore, struct intent *intent)
{
    const struct claim_errand *errand = CONTAINER_OF(chore, struct claim_errand, chore);
    const struct object *claim = &errand->claim->object;
    const struct object *subject = errand->volume ? &errand->volume->object : claim;
    struct arena *arena = &reconciler->scratch;
    struct doc *patch = doc_new(arena, DOC_OBJECT, NULL);
    struct doc *metadata = doc_put_object(arena, patch, "metadata");
    struct doc *annotations = doc_put_object(arena, metadata, "annotations");

    doc_put_string(arena, metadata, "uid", subject->uid);
    if (subject->version)
        doc_put_string(arena, metadata, "resourceVersion",
                       arena_printf(arena, "%lld", (long long)subject->version));
    if (errand->volume) {
        struct doc *reference =
            doc_put_object(arena, doc_put_object(arena, patch, "spec"), "claimRef");

        doc_put_string(arena, annotations, BOUND_BY_CONTROLLER_ANNOTATION, "yes");
        doc_put_string(arena, reference, "apiVersion", "v1");
        doc_put_string(arena, reference, "kind", claim->kind->name);
        doc_put_string(arena, reference, "namespace", claim->namespace);
        doc_put_string(arena, reference, "name", claim->name);
        doc_put_string(arena, reference, "uid", claim->uid);
    } else {
        doc_put_string(arena, annotations, SELECTED_NODE_ANNOTATION, errand->node);
    }
    intent->wants_object = true;
    return intent_fill(intent, INTENT_UPDATE, subject, patch);
}

/* Seeing the object as it was written ends the choice. */
static bool finish(struct reconciler *reconciler, struct chore *chore, const struct intent *intent,
                   const struct outcome *outcome)
{
    struct claim_errand *errand = CONTAINER_OF(chore, struct claim_errand, chore);

    if (!outcome_ok(outcome) && chore->failures + 1 < MOST_TRIES)
        return true;
    claim_drop_choice(reconciler, errand->claim);
    if (outcome_ok(outcome))
        store_adopt(reconciler, intent, outcome);
    else
        errand->failure =
            str_printf("%s '%s' could not be updated: %.400s", intent->kind->name,
                       intent->subject.name, str_or(outcome->problem, "no reason was given"));
    return false;
}

static const struct chore_type errand_chore = {URGENCY_DECISION, draft, finish};

void claim_choose(struct reconciler *reconciler, struct claim_entry *claim,
                  struct volume_entry *volume, const char *node)
{
    claim_drop_choice(reconciler, claim);
    if (!claim->errand)
        claim->errand = NEW(struct claim_errand);
    *claim->errand = (struct claim_errand){claim, volume, volume ? NULL : xstrdup(node)};
    if (volume) {
        volume->chosen_for = claim;
        volume_reoffer(reconciler, volume);
    }
    chore_want(reconciler, &claim->errand->chore, &errand_chore);
    claim_notify(reconciler, claim);
}

static void clear_nodes(struct claim_setback *setback)
{
    VEC_EACH(node, &setback->nodes)
        free(*node);
    VEC_RELEASE(&setback->nodes);
}

/* While a later try is under way the nodes are kept, in case that fails too. */
static void expire(struct reconciler *reconciler, struct chore *chore)
{
    struct claim_setback *setback = CONTAINER_OF(chore, struct claim_setback, expiry);

    if (claim_node(setback->claim))
        return;
    clear_nodes(setback);
    claim_notify(reconciler, setback->claim);
}

static const struct chore_type expiry_chore = {.wake = expire};

static void note_setback(struct reconciler *reconciler, struct claim_entry *claim, const char *node)
{
    struct claim_setback *setback = claim->setback ? claim->setback : NEW(struct claim_setback);

    claim->setback = setback;
    setback->claim = claim;
    VEC_PUSH(&setback->nodes, xstrdup(node));
    chore_cancel(reconciler, &setback->expiry);
    chore_want_after(reconciler, &setback->expiry, &expiry_chore,
                     (int64_t)FIRST_SETBACK_MS << setback->doublings);
    setback->doublings += setback->doublings < MOST_DOUBLINGS;
}

bool claim_untried_nodes(struct arena *arena, const struct claim_entry *claim,
                         struct node_choice *choice)
{
    if (!claim->setback || !claim->setback->nodes.count)
        return false;

    struct requirement others = {NULL, MATCH_NOT_IN, (const char **)claim->setback->nodes.items,
                                 claim->setback->nodes.count};

    *choice = node_choice_copy(
        arena, &(struct node_choice){&(struct selector){&others, 1}, 1, REFUSAL_VOLUME_FAILED});
    return true;
}

static void forget_setback(struct reconciler *reconciler, struct claim_entry *claim)
{
    if (!claim->setback)
        return;
    clear_nodes(claim->setback);
    chore_cancel(reconciler, &claim->setback->expiry);
    free(STEAL(claim->setback));
}

void claim_observe(struct reconciler *reconciler, struct claim_entry *claim,
                   const char *former_node)
{
    const struct claim_reading *reading = &claim->reading;

    if (reading->selected_node || reading->volume_name || reading->deleting)
        claim_drop_choice(reconciler, claim);
    if (reading->bound)
        forget_setback(reconciler, claim);
    else if (former_node && !reading->selected_node)
        note_setback(reconciler, claim, former_node);
}

void claim_forget(struct reconciler *reconciler, struct claim_entry *claim)
{
    claim_drop_choice(reconciler, claim);
    free(STEAL(claim->errand));
    forget_setback(reconciler, claim);
}
