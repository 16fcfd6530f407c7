/* Who took the room and by what right, read from the notes that reconcile/eviction.c words:
 * "reclaimed for NAMESPACE/NAME of queue 'QUEUE', RIGHT". */
#include "dialect/core/conditions.h"
#include "sim/explain/inquiry.h"

static void put_parts(struct arena *arena, struct doc *entry, const char *note)
{
    const char *taker = strstr(note, " for "), *of = taker ? strstr(taker, " of ") : NULL;
    const char *queue = of ? strchr(of, '\'') : NULL, *right = queue ? strstr(queue, "', ") : NULL;

    if (!right || right == queue || of < taker + strlen(" for "))
        return;
    taker += strlen(" for ");
    doc_put_string(arena, entry, "by", arena_strndup(arena, taker, (size_t)(of - taker)));
    doc_put_string(arena, entry, "queue",
                   arena_strndup(arena, queue + 1, (size_t)(right - queue - 1)));
    doc_put_string(arena, entry, "right", arena_strdup(arena, right + strlen("', ")));
}

/* A note that is there already only gets the later time, which may be NULL. */
static void evictions_add(struct arena *arena, struct doc *answer, const char *note,
                          const char *time)
{
    struct doc *list = doc_ensure_array(arena, answer, "evictions");
    struct doc *entry = doc_find(list, "message", note);

    if (!entry) {
        entry = doc_put_object(arena, list, NULL);
        doc_put_string(arena, entry, "message", arena_strdup(arena, note));
        put_parts(arena, entry, note);
    }
    doc_put_string(arena, entry, "time", arena_strdup(arena, time));
}

void explain_add_event(struct arena *arena, struct doc *answer, const struct doc *event)
{
    const char *reason = doc_string(event, "reason"), *note = doc_string(event, "message");
    const char *of_pod = str_starts(note, "pod ") ? strstr(note, " was ") : NULL;

    if (note && (str_equal(reason, "Preempted") || str_equal(reason, "Evict")))
        evictions_add(arena, answer, of_pod ? of_pod + strlen(" was ") : note,
                      str_or(doc_string(event, "eventTime"), doc_string(event, "lastTimestamp")));
}

void explain_add_workload(struct arena *arena, struct doc *answer, const struct doc *workload)
{
    const struct doc *status = doc_get(workload, "status");
    const struct doc *evicted = condition_find(status, "Evicted");

    if (condition_holds(status, "Evicted") && doc_string(evicted, "message"))
        evictions_add(arena, answer, doc_string(evicted, "message"),
                      doc_string(evicted, "lastTransitionTime"));
}

static bool is_about(const struct scene *scene, const struct inquiry *inquiry, const char *name,
                     const struct doc *event)
{
    const struct doc *subject = doc_get(event, "involvedObject");
    const struct kind *kind =
        kind_find(doc_string(subject, "apiVersion"), doc_string(subject, "kind"));
    const struct sim_object *object =
        kind ? sim_find(scene->sim, kind, doc_string(subject, "namespace"),
                        str_or(doc_string(subject, "name"), ""))
             : NULL;

    if (!inquiry)
        return str_equal(doc_string(subject, "name"), name);
    return object && str_equal(object->uid, doc_string(subject, "uid")) &&
           inquiry_covers(inquiry, object);
}

void evictions_recall(const struct scene *scene, const struct inquiry *inquiry,
                      const char *namespace, const char *name, struct doc *answer)
{
    const struct sim *sim = scene->sim;
    const char *title = inquiry ? str_or(inquiry->tally.contender.title, name) : name;

    DOC_EACH(event, scene->question->events) {
        if (is_about(scene, inquiry, name, event))
            explain_add_event(scene->arena, answer, event);
    }
    LIST_EACH(object, &sim->others, struct sim_object, listed) {
        /* In a cluster, only what has really happened counts. */
        if (inquiry && kind_id(object->kind) == KIND_WORKLOAD && inquiry_covers(inquiry, object))
            explain_add_workload(scene->arena, answer,
                                 scene->question->live ? given_doc(object) : object->doc);
    }
    VEC_EACH(event, &sim->events) {
        if (!scene->question->live && event->note && str_equal(event->namespace, namespace) &&
            (str_equal(event->workload, title) || str_equal(event->pod, name)))
            evictions_add(scene->arena, answer, event->note,
                          write_time(scene->arena, sim->epoch_ms + event->time_ms, 0));
    }
}
