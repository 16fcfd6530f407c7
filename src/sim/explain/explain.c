/* Brings the simulation to the present, and finds what the question is about. */
#include "base/suggestion.h"
#include "dialect/core/pod.h"
#include "sim/explain/inquiry.h"

#include <strings.h>

enum {
    MOST_SUBMITTED = 20
};

static int64_t present_ms(const struct manifests *state, const struct question *question)
{
    int64_t last_ms = 0;

    VEC_EACH(manifest, &state->list)
        last_ms = GREATER(last_ms, (*manifest)->submit_ms);
    return question->at_ms == NEVER ? last_ms : question->at_ms;
}

static void survey(struct scene *scene)
{
    int64_t grace_ms = 0;

    LIST_EACH(pod, &scene->sim->pods, struct sim_object, listed) {
        if (pod->node)
            grace_ms = GREATER(grace_ms, pod_read_times(pod->doc).grace_ms);
    }
    scene->patience_ms = LESSER(grace_ms, HOUR_MS) + MINUTE_MS;
    scene->contenders = contenders_list(scene->sim->shards, scene->arena, &scene->contender_count);
}

static bool is_work(const struct kind *kind)
{
    return kind_id(kind) >= KIND_WORKLOAD || kind_id(kind) == KIND_POD_GROUP;
}

struct lookup {
    const char *kind; /* as typed, or NULL */
    struct suggestion name;
    const char *elsewhere; /* another namespace that has the name, or NULL */
};

static bool is_called(const struct kind *kind, const char *word)
{
    return !word || strcasecmp(word, kind->name) == 0 || strcasecmp(word, kind->plural) == 0;
}

/* As in the other commands, `job` and `queue` stand for any kind of either. */
static int fitness(const struct lookup *lookup, const struct kind *kind)
{
    const char *family = is_work(kind) ? "job" : "queue";

    return is_called(kind, lookup->kind) ? 2 : strcasecmp(lookup->kind, family) == 0;
}

/* The object of that name in the namespace: a top owner rather than a part, and work rather than a
 * LocalQueue. */
static const struct sim_object *find_object(const struct scene *scene, struct lookup *lookup)
{
    const struct list *lists[] = {&scene->sim->others, &scene->sim->pods};
    const struct sim_object *best = NULL;
    int best_merit = 0;

    for (size_t i = 0; i < ARRAY_LEN(lists); i++) {
        LIST_EACH(object, lists[i], struct sim_object, listed) {
            bool named = str_equal(object->name, lookup->name.typed), work = is_work(object->kind);
            int fit = work || kind_id(object->kind) == KIND_LOCAL_QUEUE
                          ? fitness(lookup, object->kind)
                          : 0;
            int merit = 4 * fit + 2 * work + !object->owner;

            if (fit && !str_equal(object->namespace, scene->question->namespace))
                lookup->elsewhere = named ? object->namespace : lookup->elsewhere;
            else if (fit && !named)
                suggestion_offer(&lookup->name, object->name);
            else if (fit && merit > best_merit)
                best = object, best_merit = merit;
        }
    }
    return best;
}

static const struct queue_view *find_queue(const struct scene *scene, struct lookup *lookup)
{
    size_t count;
    const struct queue_view *views = shards_view_queues(scene->sim->shards, scene->arena, &count);
    const struct queue_view *best = NULL;
    int best_fit = 0;

    for (const struct queue_view *view = views; view < views + count; view++) {
        int fit = fitness(lookup, contender_queue_kind(view->queue));

        if (fit && !str_equal(view->queue->name, lookup->name.typed))
            suggestion_offer(&lookup->name, view->queue->name);
        else if (fit > best_fit)
            best = view, best_fit = fit;
    }
    return best;
}

static bool check_kind(const char *word, struct error *err)
{
    struct suggestion suggestion = {word};

    for (size_t id = 0; id < kind_count(); id++) {
        if (is_called(kind_at(id), word))
            return true;
        suggestion_offer(&suggestion, kind_at(id)->name);
    }
    error_write(err, false, "allot knows no kind '%.64s'", word);
    return suggestion_add(&suggestion, err);
}

/* What has been evicted and is gone lives on in the events. */
static struct doc *answer_absent(const struct scene *scene, const struct question *question,
                                 const struct lookup *lookup, struct error *err)
{
    struct arena *arena = scene->arena;
    struct doc *answer = doc_new(arena, DOC_OBJECT, NULL);

    doc_put_string(arena, answer, "kind", "Pod");
    doc_put_string(arena, answer, "namespace", question->namespace);
    doc_put_string(arena, answer, "name", lookup->name.typed);
    doc_put_string(arena, answer, "status", "Gone");
    evictions_recall(scene, NULL, question->namespace, lookup->name.typed, answer);
    if (doc_get(answer, "evictions"))
        return answer;
    error_write(err, false, "there is no %.64s '%.64s' in namespace '%s'",
                str_or(lookup->kind, "job, pod or queue"), lookup->name.typed, question->namespace);
    if (lookup->elsewhere)
        error_write(err, false, "%s; there is one in '%s', which -n selects",
                    arena_strdup(arena, err->message), lookup->elsewhere);
    else
        suggestion_add(&lookup->name, err);
    return NULL;
}

static struct doc *answer_named(struct scene *scene, const struct question *question,
                                struct error *err)
{
    const char *slash = strchr(question->name, '/');
    struct lookup lookup = {
        slash ? arena_strndup(scene->arena, question->name, (size_t)(slash - question->name))
              : NULL,
        {slash ? slash + 1 : question->name}};

    if (!check_kind(lookup.kind, err))
        return NULL;
    survey(scene);

    const struct sim_object *object = find_object(scene, &lookup);
    const struct queue_view *queue = find_queue(scene, &lookup);

    if (object && is_work(object->kind)) {
        struct inquiry inquiry = inquiry_open(scene, object, true);

        return answer_work(&inquiry, err);
    }
    if (queue)
        return answer_queue(scene, queue, NULL, err);
    if (!object)
        return answer_absent(scene, question, &lookup, err);
    lookup =
        (struct lookup){"ClusterQueue", {str_or(doc_string(object->doc, "spec.clusterQueue"), "")}};
    return answer_queue(scene, find_queue(scene, &lookup), object, err);
}

static bool submit_all(struct scene *scene, struct manifests *submitted, struct error *err)
{
    struct sim *sim = scene->sim;

    manifests_link(submitted);
    scene->first_event = sim->events.count;
    shards_set_time(sim->shards, sim->epoch_ms + ++sim->now_ms);
    VEC_EACH(entry, &submitted->list) {
        struct manifest *manifest = *entry;
        const struct kind *kind = manifest->kind;

        if (kind_id(kind) >= KIND_WORKLOAD &&
            sim_find(sim, kind, manifest->namespace, manifest->name))
            return error_set(err, "%s: %s '%s' exists already; explain it by name, or rename it",
                             manifest->origin, kind->name, manifest->name);
        manifest->delete_ms = NEVER;
        sim_submit(sim, manifest);
        if (kind_id(kind) >= KIND_POD &&
            !review_validate(sim->review, kind, manifest->namespace,
                             sim_find(sim, kind, manifest->namespace, manifest->name)->doc, NULL,
                             err))
            return error_wrap(err, "%s: %s '%s' would be refused", manifest->origin, kind->name,
                              manifest->name);
    }
    return sim_run_instant(sim, sim->now_ms, err);
}

static struct doc *answer_submitted(struct scene *scene, struct manifests *submitted,
                                    struct error *err)
{
    struct arena *arena = scene->arena;
    struct inquiry *inquiries = ARENA_NEW(arena, struct inquiry, MOST_SUBMITTED);
    struct doc *list = doc_new(arena, DOC_OBJECT, NULL);
    size_t count = 0;

    if (!submit_all(scene, submitted, err))
        return NULL;
    survey(scene);
    VEC_EACH(entry, &submitted->list) {
        const struct sim_object *object =
            sim_find(scene->sim, (*entry)->kind, (*entry)->namespace, (*entry)->name);
        bool known = !object || kind_id(object->kind) < KIND_WORKLOAD;

        for (size_t i = 0; i < count; i++)
            known |= inquiry_covers(&inquiries[i], object);
        if (!known && count == MOST_SUBMITTED) {
            error_write(err, false, "explain takes at most %d jobs at once; use simulate for more",
                        MOST_SUBMITTED);
            return NULL;
        }
        if (!known)
            inquiries[count++] = inquiry_open(scene, object, false);
    }
    if (!count) {
        error_write(err, false, "the files hold no job or pod");
        return NULL;
    }
    doc_put_string(arena, list, "kind", "List");
    for (size_t i = 0; i < count; i++) {
        struct doc *answer = answer_work(&inquiries[i], err);

        if (!answer || count == 1)
            return answer;
        doc_append(doc_ensure_array(arena, list, "items"), NULL, answer);
    }
    return list;
}

struct doc *explain_answer(struct arena *arena, struct manifests *state,
                           const struct question *question, struct error *err)
{
    AUTO(sim)
    struct sim *sim = sim_new(
        state, &(struct sim_options){question->scheduler_names, present_ms(state, question)});
    SCOPED(arena) struct arena scratch = {0};
    struct scene scene = {sim, &scratch, question};

    if (!sim_run(sim, err))
        return NULL;
    scene.first_event = sim->events.count;
    return doc_copy(arena, question->submitted ? answer_submitted(&scene, question->submitted, err)
                                               : answer_named(&scene, question, err));
}
