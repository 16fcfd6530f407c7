#include "client/jobs.h"

#include "dialect/core/conditions.h"
#include "dialect/core/meta.h"
#include "dialect/kai/grouping.h"
#include "dialect/kai/names.h"
#include "dialect/kueue/job.h"
#include "dialect/kueue/names.h"

#include <strings.h>

/* The lists of one namespace, on their way to becoming jobs. */
struct census {
    struct arena *arena;
    struct call *calls; /* by kind, and then the Projects */
    struct map owners;  /* the pods and their owners, by uid */
    struct map named;   /* PodGroups and Workloads, by key_of */
    struct map job_of;  /* by the uid of each of its objects */
    VEC(struct job *) jobs;
};

static void census_release(struct census *census)
{
    map_release(&census->owners);
    map_release(&census->named);
    map_release(&census->job_of);
    VEC_RELEASE(&census->jobs);
}

static void objects_add(struct arena *arena, struct objects *objects, const struct doc *object)
{
    size_t count = objects->count;

    /* There is room up to the next power of two. */
    if (!(count & (count - 1))) {
        const struct doc **items = ARENA_NEW(arena, const struct doc *, GREATER(2 * count, 1));

        for (size_t i = 0; i < count; i++)
            items[i] = objects->items[i];
        objects->items = items;
    }
    objects->items[objects->count++] = object;
}

static const char *uid_of(const struct doc *object)
{
    return str_or(doc_string(object, "metadata.uid"), "");
}

static const char *key_of(struct arena *arena, size_t kind, const char *namespace, const char *name)
{
    return arena_printf(arena, "%zu/%s/%s", kind, str_or(namespace, ""), str_or(name, ""));
}

static bool fetch(struct client *client, struct census *census, const char *namespace,
                  struct error *err)
{
    size_t count = kind_count();
    struct call *calls = census->calls = ARENA_NEW(census->arena, struct call, count + 1);

    for (size_t id = 0; id < count; id++) {
        if ((id >= KIND_POD || id == KIND_POD_GROUP || id == KIND_WORKLOAD) &&
            !bitset_has(&client->unserved_kinds, id))
            calls[id] = (struct call){VERB_LIST, kind_at(id), namespace};
    }
    calls[count] = (struct call){VERB_LIST, kind_at(KIND_PROJECT)};
    client_call_all(client, calls, count + 1);
    if (!call_check(&calls[KIND_POD], err))
        return false;
    for (size_t id = 0; id < count; id++) {
        if (!calls[id].kind)
            continue;
        if (call_broke(&calls[id]) && !calls[id].kind->optional)
            return call_check(&calls[id], err);
        bitset_set(&client->unserved_kinds, id, calls[id].status == 404);
        DOC_EACH(object, calls[id].object) {
            if (id >= KIND_POD)
                map_put(&census->owners, uid_of(object), object);
            else
                map_put(&census->named,
                        key_of(census->arena, id, object_namespace(object), object_name(object)),
                        object);
        }
    }
    return true;
}

static struct job *add_job(struct census *census, const char *uid, const struct job *job)
{
    struct job *kept = ARENA_NEW(census->arena, struct job, 1);

    *kept = *job;
    map_put(&census->job_of, uid, kept);
    VEC_PUSH(&census->jobs, kept);
    return kept;
}

static const struct kind *kind_named_in(const struct doc *doc)
{
    return kind_find(doc_string(doc, "apiVersion"), doc_string(doc, "kind"));
}

static struct job *job_above(struct census *census, const struct doc *object)
{
    const struct doc *top = object, *reference = NULL;

    for (size_t steps = 0; steps < LINEAGE_MAX_LENGTH; steps++) {
        reference = meta_owner_reference(top);

        const struct doc *owner = map_get(&census->owners, doc_string(reference, "uid"));

        if (!owner)
            break;
        top = owner;
    }

    /* As in grouping, an owner that cannot be read stands only for the pods directly under it. */
    bool by_reference = reference && top == object && str_equal(doc_string(top, "kind"), "Pod");
    const char *uid = by_reference ? str_or(doc_string(reference, "uid"), "") : uid_of(top);
    const struct doc *typed = by_reference ? reference : top;
    struct job *job = map_get(&census->job_of, uid);

    return job ? job
               : add_job(census, uid,
                         &(struct job){str_or(object_namespace(top), ""),
                                       by_reference ? str_or(doc_string(reference, "name"), "")
                                                    : object_name(top),
                                       str_or(doc_string(typed, "kind"), ""), kind_named_in(typed),
                                       by_reference ? NULL : top});
}

static void attach(struct census *census, struct job *job, size_t kind, const char *name)
{
    if (!job || !name)
        return;

    struct objects *objects = kind == KIND_WORKLOAD ? &job->workloads : &job->pod_groups;
    const struct doc *object =
        map_get(&census->named, key_of(census->arena, kind, job->namespace, name));

    OBJECTS_EACH(had, *objects) {
        if (had == object)
            return;
    }
    if (object)
        objects_add(census->arena, objects, object);
}

static void gather(struct census *census)
{
    static const size_t records[] = {KIND_POD_GROUP, KIND_WORKLOAD};

    for (size_t id = KIND_POD; id < kind_count(); id++) {
        DOC_EACH(object, census->calls[id].object) {
            struct job *job = job_above(census, object);

            map_put(&census->job_of, uid_of(object), job);
            if (id == KIND_POD || object != job->object)
                objects_add(census->arena, id == KIND_POD ? &job->pods : &job->parts, object);
            attach(census, job, KIND_WORKLOAD, job_prebuilt_name(object));
            if (id == KIND_POD)
                attach(census, job, KIND_POD_GROUP, meta_annotation(object, POD_GROUP_ANNOTATION));
        }
    }
    for (size_t i = 0; i < ARRAY_LEN(records); i++) {
        DOC_EACH(record, census->calls[records[i]].object) {
            DOC_EACH(owner, doc_at(record, "metadata.ownerReferences"))
                attach(census, map_get(&census->job_of, doc_string(owner, "uid")), records[i],
                       object_name(record));
        }
    }
}

static int by_name(const void *a, const void *b)
{
    const struct job *left = *(struct job *const *)a, *right = *(struct job *const *)b;
    int order = strcmp(left->namespace, right->namespace);

    order = order ? order : strcmp(left->name, right->name);
    return order ? order : strcmp(left->kind_name, right->kind_name);
}

static bool census_take(struct client *client, struct census *census, const struct place *place,
                        struct error *err)
{
    census->arena = &client->arena;
    if (!fetch(client, census, place->namespace, err))
        return false;
    gather(census);
    VEC_SORT(&census->jobs, by_name);
    return true;
}

static void derive(const struct census *census, struct job *job)
{
    const struct doc *project =
        doc_find(census->calls[kind_count()].object, "status.namespace", job->namespace);

    job_derive(census->arena, job, project ? object_name(project) : NULL);
}

static bool is_in(const struct job *job, const struct place *place)
{
    switch (place->type) {
    case PLACE_QUEUE:
    case PLACE_LOCAL_QUEUE:
        return job->by_kueue == (place->type == PLACE_LOCAL_QUEUE) &&
               str_equal(job->queue, place->name);
    case PLACE_CLUSTER_QUEUE:
        return job->by_kueue && (str_equal(job->cluster_queue, place->name) ||
                                 str_equal(job->queue, place->label_value));
    case PLACE_PROJECT:
        /* With -n, the namespace may be one that several projects share. */
        return str_equal(job->queue, place->name) ||
               str_equal(job->namespace, doc_string(place->object, "status.namespace"));
    default:
        return true;
    }
}

bool jobs_list(struct client *client, const struct place *place, struct jobs *jobs,
               struct error *err)
{
    SCOPED(census) struct census census = {0};

    if (!census_take(client, &census, place, err))
        return false;
    *jobs = (struct jobs){ARENA_NEW(census.arena, struct job, census.jobs.count)};
    VEC_EACH(job, &census.jobs) {
        derive(&census, *job);
        if ((*job)->managed && is_in(*job, place))
            jobs->items[jobs->count++] = **job;
    }
    return true;
}

static void explain_absence(struct census *census, const struct place *place, const char *name,
                            struct error *err)
{
    const struct call *batch = &census->calls[kind_id(kind_find("batch/v1", "Job"))];
    struct suggestion suggestion = {name};

    error_write(err, false, "there is no job '%.64s' in %s", name,
                place_describe(census->arena, place));
    VEC_EACH(job, &census->jobs) {
        suggestion_offer(&suggestion, (*job)->name);
        OBJECTS_EACH(pod, (*job)->pods) {
            if (str_equal(object_name(pod), name) && pod != (*job)->object) {
                error_write(err, false, "'%s' is a pod; its job is '%s'", name, (*job)->name);
                return;
            }
        }
    }
    if (call_check(batch, err))
        suggestion_add(&suggestion, err);
}

struct job *job_find(struct client *client, const struct place *place, const char *name,
                     struct error *err)
{
    SCOPED(census) struct census census = {0};
    const char *slash = strchr(name, '/');
    const char *kind = slash ? arena_strndup(&client->arena, name, (size_t)(slash - name)) : NULL;
    struct job *found = NULL;

    if (!census_take(client, &census, place, err))
        return NULL;
    VEC_EACH(each, &census.jobs) {
        struct job *job = *each;

        if (!str_equal(job->name, slash ? slash + 1 : name) ||
            (kind && strcasecmp(kind, job->kind_name) != 0))
            continue;
        if (found && !kind && found->object && job->object) {
            error_write(err, false, "'%s' names more than one job; say %s/%s or %s/%s", name,
                        found->kind_name, name, job->kind_name, name);
            return NULL;
        }
        /* Otherwise it is what is left of an earlier job of that name. */
        if (!found || job->object)
            found = job;
    }
    if (found)
        derive(&census, found);
    else
        explain_absence(&census, place, name, err);
    return found;
}

int64_t event_time_ms(const struct doc *event)
{
    static const char *const paths[] = {"series.lastObservedTime", "lastTimestamp", "eventTime",
                                        "metadata.creationTimestamp"};
    int64_t ms = 0;

    for (size_t i = 0; !ms && i < ARRAY_LEN(paths); i++)
        ms = time_at(event, paths[i]);
    return ms;
}

static int by_time(const void *a, const void *b)
{
    const struct doc *left = *(const struct doc *const *)a, *right = *(const struct doc *const *)b;
    int order = COMPARE(event_time_ms(left), event_time_ms(right));

    return order ? order : strcmp(object_name(left), object_name(right));
}

bool job_events(struct client *client, const struct job *job, struct objects *events,
                struct error *err)
{
    const struct objects all[] = {job->parts, job->pods, job->pod_groups, job->workloads};
    struct call call = {VERB_LIST, &event_kind, job->namespace};
    SCOPED(map) struct map uids = {0};

    *events = (struct objects){0};
    if (!client_call(client, &call, err))
        return false;
    if (job->object)
        map_put(&uids, uid_of(job->object), events);
    for (size_t i = 0; i < ARRAY_LEN(all); i++) {
        OBJECTS_EACH(object, all[i])
            map_put(&uids, uid_of(object), events);
    }
    DOC_EACH(event, call.object) {
        if (map_get(&uids, doc_string(event, "involvedObject.uid")))
            objects_add(&client->arena, events, event);
    }
    if (events->count)
        qsort(events->items, events->count, sizeof(*events->items), by_time);
    return true;
}
