#include "reconcile/chore.h"

#include "format/json_patch.h"
#include "reconcile/state.h"

enum {
    FIRST_RETRY_MS = 100,
    LONGEST_RETRY_MS = 60000,
    MOST_QUEUED_EVENTS = 20000
};

static bool earlier(const struct heap_slot *a, const struct heap_slot *b)
{
    return CONTAINER_OF(a, struct chore, timer)->not_before_ms <
           CONTAINER_OF(b, struct chore, timer)->not_before_ms;
}

static void make_due(struct chores *chores, struct chore *chore)
{
    struct chore_queue *queue = map_get_bytes(&chores->queues, &chore->type, sizeof(chore->type));

    if (!queue) {
        queue = NEW(struct chore_queue);
        queue->type = chore->type;
        map_put_bytes(&chores->queues, &queue->type, sizeof(queue->type), queue);
    }
    list_add(&queue->chores, &chore->due);
    list_add(&chores->turns[chore->type->urgency], &queue->turn);
}

void chore_want(struct reconciler *reconciler, struct chore *chore, const struct chore_type *type)
{
    chore->type = type;
    if (chore->in_flight)
        chore->wanted_again = true;
    else if (!chore->timer.position && !chore->due.list)
        make_due(&reconciler->chores, chore);
}

void chore_want_after(struct reconciler *reconciler, struct chore *chore,
                      const struct chore_type *type, int64_t delay_ms)
{
    if (!delay_ms || chore->in_flight || chore->timer.position || chore->due.list) {
        chore_want(reconciler, chore, type);
        return;
    }
    chore->type = type;
    chore->not_before_ms = reconciler->now_ms + delay_ms;
    reconciler->chores.timers.before = earlier;
    heap_put(&reconciler->chores.timers, &chore->timer);
}

void chore_cancel(struct reconciler *reconciler, struct chore *chore)
{
    if (chore->in_flight)
        chore->in_flight->chore = NULL;
    list_remove(&chore->due);
    heap_remove(&reconciler->chores.timers, &chore->timer);
    *chore = (struct chore){0};
}

int64_t chores_deadline(const struct chores *chores)
{
    const struct chore *first = HEAP_TOP(&chores->timers, struct chore, timer);

    return first ? first->not_before_ms : NEVER;
}

void chores_advance(struct reconciler *reconciler)
{
    struct chores *chores = &reconciler->chores;

    while (chores_deadline(chores) <= reconciler->now_ms) {
        struct chore *chore = HEAP_TOP(&chores->timers, struct chore, timer);

        heap_remove(&chores->timers, &chore->timer);
        if (chore->type->wake)
            chore->type->wake(reconciler, chore);
        else
            make_due(chores, chore);
    }
}

static void intent_free(struct intent *intent)
{
    list_remove(&intent->link);
    arena_release(&intent->arena);
    free(intent);
}

static struct intent *queue_event(struct reconciler *reconciler, enum urgency urgency)
{
    struct list *events = &reconciler->chores.events[urgency];
    struct intent *intent = NEW(struct intent);

    if (events->count == MOST_QUEUED_EVENTS)
        intent_free(LIST_POP(events, struct intent, link));
    list_add(events, &intent->link);
    return intent;
}

void chores_announce(struct reconciler *reconciler, const struct object *about, const char *reason,
                     const char *note, const char *action)
{
    if (reconciler->silent)
        return;

    struct intent *intent = queue_event(reconciler, URGENCY_REPORT);
    struct arena *arena = &intent->arena;

    intent_fill_event(reconciler, intent, about, false, reason, note);
    doc_put_string(arena, doc_put_object(arena, doc_get(intent->body, "metadata"), "annotations"),
                   "evictor-action-type", action);
}

void chores_tell(struct reconciler *reconciler, const struct object *about, bool warning,
                 const char *reason, const char *note)
{
    if (!reconciler->silent)
        intent_fill_event(reconciler, queue_event(reconciler, URGENCY_REPORT), about, warning,
                          reason, note);
}

/* Events would only pile up. */
static bool is_never_heard(const struct reconciler *reconciler)
{
    return reconciler->engine->passive || reconciler->shadow;
}

void chores_alert(struct reconciler *reconciler, const struct object *about, const char *reason,
                  const char *note)
{
    if (is_never_heard(reconciler))
        return;
    intent_fill_event(reconciler, queue_event(reconciler, URGENCY_RECORD), about, true, reason,
                      note);
}

void chores_warn(struct reconciler *reconciler, const struct object *about, const char *reason,
                 const char *message)
{
    if (about->elsewhere || is_never_heard(reconciler))
        return;

    struct intent *intent = queue_event(reconciler, URGENCY_RECORD);

    /* Named by what it says, so that the API server turns away the repeat after a restart. */
    struct reference regarding = object_reference(about);
    uint64_t id = hash_string(hash_string(hash_string(0, about->uid), reason), message);

    intent_fill(intent, INTENT_EVENT, about,
                write_event(&reconciler->scratch, &regarding, true, reason, message,
                            reconciler->now_ms, id));
    intent->warning = arena_strdup(&intent->arena, message);
}

static struct intent *draft_next(struct reconciler *reconciler, struct list *turns)
{
    for (struct chore_queue *queue; (queue = LIST_POP(turns, struct chore_queue, turn));) {
        struct chore *chore = LIST_POP(&queue->chores, struct chore, due);
        struct intent draft = {.chore = chore};

        if (queue->chores.count)
            list_add(turns, &queue->turn);
        if (!chore)
            continue;

        bool drafted = chore->type->draft(reconciler, chore, &draft);

        arena_release(&reconciler->scratch);
        if (drafted) {
            chore->in_flight = NEW(struct intent);
            *chore->in_flight = draft;
            return chore->in_flight;
        }
        chore->failures = 0;
    }
    return NULL;
}

struct intent *chores_next(struct reconciler *reconciler, enum urgency urgency)
{
    struct chores *chores = &reconciler->chores;
    struct intent *intent = chores->events[urgency].count
                                ? LIST_POP(&chores->events[urgency], struct intent, link)
                                : draft_next(reconciler, &chores->turns[urgency]);

    if (intent) {
        intent->maker = reconciler;
        intent->urgency = urgency;
        list_add(&chores->in_flight, &intent->link);
    }
    return intent;
}

void chores_finish(struct reconciler *reconciler, struct intent *intent,
                   const struct outcome *outcome)
{
    struct chore *chore = intent->chore;

    if (chore) {
        bool again = chore->wanted_again;

        chore->in_flight = NULL;
        chore->wanted_again = false;
        if (chore->type->finish && chore->type->finish(reconciler, chore, intent, outcome)) {
            int64_t delay_ms = (int64_t)FIRST_RETRY_MS << chore->failures;

            chore->failures += delay_ms < LONGEST_RETRY_MS;
            chore_want_after(reconciler, chore, chore->type, LESSER(delay_ms, LONGEST_RETRY_MS));
        } else {
            chore->failures = 0;
            if (again)
                chore_want(reconciler, chore, chore->type);
        }
    }
    intent_free(intent);
}

void chores_release(struct chores *chores)
{
    for (int urgency = 0; urgency < URGENCY_COUNT; urgency++) {
        LIST_EACH(intent, &chores->events[urgency], struct intent, link)
            intent_free(intent);
    }
    LIST_EACH(intent, &chores->in_flight, struct intent, link)
        intent_free(intent);
    MAP_EACH(queue, &chores->queues, struct chore_queue)
        free(queue);
    map_release(&chores->queues);
    heap_release(&chores->timers);
}

bool intent_fill(struct intent *intent, enum intent_type type, const struct object *subject,
                 const struct doc *body)
{
    struct arena *arena = &intent->arena;

    intent->type = type;
    intent->kind = subject->kind;
    intent->subject = object_reference(subject);
    intent->subject.namespace = arena_strdup(arena, subject->namespace);
    intent->subject.name = arena_strdup(arena, subject->name);
    intent->subject.uid = arena_strdup(arena, subject->uid);
    intent->body = doc_copy(arena, body);
    return true;
}

bool intent_fill_edit(struct intent *intent, const struct object *subject, const struct doc *from,
                      const struct doc *to, enum guard guard)
{
    struct arena *arena = &intent->arena;
    const struct doc *metadata = doc_get(from, "metadata");
    const struct doc *guarded =
        doc_get(metadata, guard == GUARD_VERSION ? "resourceVersion" : "generation");

    intent_fill(intent, INTENT_PATCH, subject, NULL);
    intent->body = doc_new(arena, DOC_ARRAY, NULL);
    intent->result = doc_copy(arena, to);
    intent->wants_object = true;
    json_patch_add(arena, intent->body, "test", "/metadata/uid",
                   doc_new(arena, DOC_STRING, subject->uid));
    /* Setting a version makes it a precondition, whose failure is a plain conflict. */
    if (guarded)
        json_patch_add(arena, intent->body, guard == GUARD_VERSION ? "replace" : "test",
                       arena_printf(arena, "/metadata/%s", guarded->key), guarded);
    json_patch_add_difference(arena, intent->body, from, to);
    return true;
}

bool intent_fill_deletion(struct intent *intent, const struct object *subject)
{
    struct arena *arena = &intent->arena;

    intent_fill(intent, INTENT_DELETE, subject, NULL);
    intent->body = doc_new(arena, DOC_OBJECT, NULL);
    doc_put_string(arena, intent->body, "propagationPolicy", "Background");
    doc_put_string(arena, doc_put_object(arena, intent->body, "preconditions"), "uid",
                   intent->subject.uid);
    return true;
}

bool intent_fill_event(struct reconciler *reconciler, struct intent *intent,
                       const struct object *subject, bool warning, const char *reason,
                       const char *note)
{
    struct reference regarding = object_reference(subject);
    uint64_t id = (uint64_t)reconciler->now_ms << 20 | (reconciler->events_written++ & 0xfffff);

    return intent_fill(intent, INTENT_EVENT, subject,
                       write_event(&reconciler->scratch, &regarding, warning, reason, note,
                                   reconciler->now_ms, id));
}

static uint64_t status_hash(const struct doc *status)
{
    return doc_hash(status, "lastTransitionTime");
}

bool status_observe(struct status_memo *memo, const struct doc *object)
{
    uint64_t former = memo->observed;

    memo->observed = status_hash(doc_get(object, "status"));
    return memo->observed != former;
}

bool status_draft(const struct status_memo *memo, struct intent *intent,
                  const struct object *subject, const struct doc *status)
{
    intent->hash = status_hash(status);
    if (intent->hash == memo->observed ||
        (intent->hash == memo->sent && memo->observed == memo->stored))
        return false;
    return intent_fill(intent, INTENT_SET_STATUS, subject, status);
}

bool status_finish(struct status_memo *memo, const struct intent *intent,
                   const struct outcome *outcome)
{
    if (!outcome_ok(outcome))
        return true;
    status_observe(memo, outcome->object);
    memo->sent = intent->hash;
    memo->stored = memo->observed;
    return false;
}
