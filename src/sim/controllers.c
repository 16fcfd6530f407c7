/* The simulated workload controllers. One serves every kind, from the kind's pod templates: it
 * keeps each template's pods at their number, and replaces any that go without succeeding. */
#include "base/cron.h"
#include "dialect/core/meta.h"
#include "dialect/core/pod.h"
#include "sim/world.h"

static struct doc *pod_from(struct arena *arena, const struct pod_template *template)
{
    struct doc *pod = doc_copy_top(arena, template->template);
    struct doc *metadata = doc_open(arena, pod, "metadata");

    doc_remove(pod, "status");
    doc_remove(metadata, "uid");
    doc_remove(metadata, "deletionTimestamp");
    doc_set(metadata, "labels", doc_merge(arena, doc_get(metadata, "labels"), template->labels));
    return pod;
}

static void delete_newest(struct sim *sim, const struct batch *batch, int64_t keep)
{
    while ((int64_t)batch->active.count > keep)
        sim_delete(sim, LINK_ENTRY(batch->active.last, struct sim_object, active));
}

static bool is_suspended(const struct sim_object *owner)
{
    const char *path = owner->kind->workload->suspend_path;

    return path && doc_bool(owner->doc, path, false);
}

struct vacancy {
    int64_t index;
    struct heap_slot slot;
};

static bool lower_index(const struct heap_slot *a, const struct heap_slot *b)
{
    return CONTAINER_OF(a, struct vacancy, slot)->index <
           CONTAINER_OF(b, struct vacancy, slot)->index;
}

static struct batch *batch_new(struct sim *sim, const struct sim_object *owner)
{
    struct batch *batch = ARENA_NEW(owner->arena, struct batch, 1);

    batch->vacancies.before = lower_index;
    if (owner->arena == &sim->arena)
        VEC_PUSH(&sim->batches, batch);
    return batch;
}

/* A replacement takes the index of the pod that went. */
static int64_t take_index(struct batch *batch)
{
    struct vacancy *vacancy = HEAP_TOP(&batch->vacancies, struct vacancy, slot);

    if (!vacancy)
        return batch->next_index++;
    heap_remove(&batch->vacancies, &vacancy->slot);
    return vacancy->index;
}

static void make_parts(struct sim *sim, struct sim_object *owner, const struct doc *parts)
{
    DOC_EACH(doc, parts) {
        const struct kind *kind = kind_find(doc_string(doc, "apiVersion"), doc_string(doc, "kind"));
        const char *name = doc_string(doc, "metadata.name");
        struct sim_object *part = sim_find(sim, kind, owner->namespace, name);

        if (!part) {
            part = sim_create(sim, kind, owner->namespace, name, doc);
            sim_adopt(owner, part);
        }
        part->doc = part->manifest ? part->doc : doc;
        sim_publish(sim, part);
    }
}

static void read_batches(struct sim *sim, struct sim_object *owner)
{
    const struct workload_kind *row = owner->kind->workload;
    struct pod_templates templates = {.arena = owner->arena};
    SCOPED(map) struct map former = {0};

    VEC_EACH(batch, &owner->batches)
        map_put(&former, str_or((*batch)->template.suffix, ""), *batch);
    owner->batches.count = 0;
    row->read_templates(doc_at(owner->doc, row->spec_path), &templates);
    make_parts(sim, owner, templates.parts);
    VEC_EACH(template, &templates.list) {
        struct batch *batch = map_remove(&former, str_or(template->suffix, ""));
        uint64_t hash = doc_hash(template->template, NULL);

        batch = batch ? batch : batch_new(sim, owner);
        /* The pods of a snapshot are remade as if their owner were submitted anew. */
        if ((row->rolls || owner->recorded) && hash != batch->hash)
            delete_newest(sim, batch, 0);
        batch->owner = owner;
        batch->template = *template;
        batch->pod =
            sim_admit_in(sim, owner->arena, kind_at(KIND_POD), owner->namespace,
                         sim_owned_by(owner->arena, pod_from(owner->arena, template), owner), NULL);
        batch->hash = hash;
        VEC_PUSH(&owner->batches, batch);
    }
    MAP_EACH(batch, &former, struct batch) {
        delete_newest(sim, batch, 0);
        batch->owner = NULL;
    }
    VEC_RELEASE(&templates.list);
}

static int64_t run_ms_of(const struct sim_object *owner, const struct batch *batch)
{
    int64_t above_ms = manifest_run_ms(owner->owner ? owner->owner->doc : NULL, NEVER);

    return manifest_run_ms(batch->pod, manifest_run_ms(owner->doc, above_ms));
}

static void make_pod(struct sim *sim, struct sim_object *owner, struct batch *batch)
{
    const struct kind *kind = kind_at(KIND_POD);
    const char *suffix = batch->template.suffix, *name;

    do {
        name = arena_printf(owner->arena, "%s-%s%s%lld", owner->name, str_or(suffix, ""),
                            suffix ? "-" : "", (long long)batch->made++);
    } while (sim_find(sim, kind, owner->namespace, name));

    struct sim_object *pod =
        sim_create_in(sim, owner->arena, kind, owner->namespace, name, batch->pod);

    sim->pods_made++;
    sim_adopt(owner, pod);
    pod->batch = batch;
    if (batch->template.numbering.label) {
        struct numbering *numbering = ARENA_NEW(&sim->arena, struct numbering, 1);

        *numbering = batch->template.numbering;
        pod->numbering = numbering;
        pod->index = take_index(batch);
    }
    list_add(&batch->active, &pod->active);
    pod->run_ms = run_ms_of(owner, batch);
    claims_make_stateful(sim, pod);
    storage_touch(sim, pod);
    kubelet_admit(sim, pod);
}

static bool has_given_up(const struct sim_object *owner, const struct batch *batch)
{
    return owner->stopped ||
           batch->failed > doc_int(owner->doc, "spec.backoffLimit", JOB_DEFAULT_RETRIES);
}

static int64_t pods_wanted(const struct sim_object *owner, const struct batch *batch)
{
    const struct pod_template *template = &batch->template;
    int64_t left =
        (template->completions ? template->completions : template->parallelism) - batch->succeeded;

    return has_given_up(owner, batch) || is_suspended(owner)
               ? 0
               : GREATER(GREATER(LESSER(template->parallelism, left), 0) - batch->withheld, 0);
}

static bool may_grow(const struct sim_object *owner, const struct batch *batch)
{
    for (uint32_t i = batch->template.after; i < batch->template.until; i++) {
        const struct batch *earlier = owner->batches.items[i];

        if (earlier->running < pods_wanted(owner, earlier))
            return false;
    }
    return !batch->template.one_by_one || batch->running == (int64_t)batch->active.count;
}

static bool has_active_pods(const struct sim_object *owner)
{
    VEC_EACH(batch, &owner->batches) {
        if ((*batch)->active.count)
            return true;
    }
    return false;
}

static void sync_owner(struct sim *sim, struct sim_object *owner)
{
    bool given_up = false;

    VEC_EACH(entry, &owner->batches) {
        struct batch *batch = *entry;
        int64_t wanted = pods_wanted(owner, batch);

        if (is_suspended(owner))
            batch->withheld = 0;
        given_up |= has_given_up(owner, batch);
        delete_newest(sim, batch, wanted);
        while ((int64_t)batch->active.count < wanted && may_grow(owner, batch) &&
               sim->pods_made <= MANIFESTS_MAX_PODS)
            make_pod(sim, owner, batch);
    }
    controller_report(sim, owner, given_up);
    /* Work that has ended has no deadline left to wait for. */
    if (!has_active_pods(owner))
        alarm_set(sim, &owner->timer, NEVER, TURN_DELETE, NULL);
}

/* Applies the concurrency policy, and returns whether a new Job may start. */
static bool make_way(struct sim *sim, struct sim_object *cron_job)
{
    const char *policy = str_or(doc_string(cron_job->doc, "spec.concurrencyPolicy"), "Allow");

    if (str_equal(policy, "Allow"))
        return true;
    LIST_EACH(job, &cron_job->owned, struct sim_object, sibling) {
        bool unfinished = has_active_pods(job) || (job->batches.count && is_suspended(job));

        if (unfinished && str_equal(policy, "Forbid"))
            return false;
        if (unfinished)
            sim_delete(sim, job);
    }
    return true;
}

static void schedule_next(struct sim *sim, struct sim_object *cron_job);

static void spawn_job(struct sim *sim, struct alarm *alarm)
{
    struct sim_object *cron_job = CONTAINER_OF(alarm, struct sim_object, timer);
    const struct kind *kind = kind_find("batch/v1", "Job");
    const char *name =
        arena_printf(&sim->arena, "%s-%lld", cron_job->name, (long long)(sim->now_ms / MINUTE_MS));

    if (!sim_find(sim, kind, cron_job->namespace, name) && make_way(sim, cron_job)) {
        const struct doc *doc =
            sim_owned_by(&sim->arena, doc_at(cron_job->doc, "spec.jobTemplate"), cron_job);
        struct sim_object *job = sim_create(sim, kind, cron_job->namespace, name,
                                            sim_admit(sim, kind, cron_job->namespace, doc, NULL));

        /* A Job counts as a pod, so that even Jobs without pods cannot go on for ever. */
        sim->pods_made++;
        sim_adopt(cron_job, job);
        sim_publish(sim, job);
        controller_start(sim, job);
    }
    if (sim->options.all_at_once)
        return;
    if (sim->options.until_ms != NEVER) {
        schedule_next(sim, cron_job);
        return;
    }
    findings_add(&sim->warnings,
                 (struct finding){SEVERITY_WARNING, cron_job->kind->name, cron_job->namespace,
                                  cron_job->name,
                                  "it is run only once; give --until to follow its schedule"});
}

static void schedule_next(struct sim *sim, struct sim_object *cron_job)
{
    const char *schedule = doc_string(cron_job->doc, cron_job->kind->workload->schedule_path);
    int64_t at_ms = NEVER;
    struct error unused;
    struct cron cron;

    if (!is_suspended(cron_job) && !(cron_job->recorded && resumption_is_brief(sim)) &&
        cron_parse(schedule, &cron, &unused))
        at_ms = sim->options.all_at_once ? sim->epoch_ms
                                         : cron_next(&cron, sim->epoch_ms + sim->now_ms);
    alarm_set(sim, &cron_job->timer, at_ms == NEVER ? NEVER : at_ms - sim->epoch_ms, TURN_CREATE,
              spawn_job);
}

static void stop_at_deadline(struct sim *sim, struct alarm *alarm)
{
    struct sim_object *owner = CONTAINER_OF(alarm, struct sim_object, timer);

    owner->stopped = true;
    list_add(&sim->unsynced_owners, &owner->unsynced);
}

static void set_deadline(struct sim *sim, struct sim_object *owner)
{
    const char *path = owner->kind->workload->deadline_path;
    int64_t deadline_ms = path ? seconds_at(owner->doc, path, 0) : 0;
    int64_t started_ms = sim->now_ms;

    if (owner->recorded && !sim->now_ms)
        started_ms = resumption_time_ms(sim, doc_string(owner->doc, "status.startTime"), 0);
    if (!deadline_ms || is_suspended(owner) || sim->options.all_at_once ||
        (started_ms < 0 && resumption_is_brief(sim)))
        alarm_set(sim, &owner->timer, NEVER, TURN_DELETE, NULL);
    else if (!owner->timer.slot.position)
        alarm_set(sim, &owner->timer, GREATER(started_ms + deadline_ms, sim->now_ms), TURN_DELETE,
                  stop_at_deadline);
}

void controller_start(struct sim *sim, struct sim_object *owner)
{
    if (owner->kind->workload->schedule_path) {
        schedule_next(sim, owner);
        return;
    }
    set_deadline(sim, owner);
    read_batches(sim, owner);
    VEC_EACH(batch, &owner->batches) {
        int64_t run_ms = run_ms_of(owner, *batch);

        LIST_EACH(pod, &(*batch)->active, struct sim_object, active) {
            if (pod->recorded && run_ms != NEVER)
                kubelet_limit_run(sim, pod, run_ms);
        }
    }
    sync_owner(sim, owner);
}

static bool is_of_batch(const struct sim_object *pod, const struct batch *batch)
{
    DOC_EACH(label, batch->template.labels) {
        const char *value = meta_label(pod->doc, label->key);

        if (value && strcasecmp(value, str_or(doc_scalar(label, ""), "")) != 0)
            return false;
    }
    return true;
}

/* The first that it could be of and that has room; or the last that it could be of; or NULL. */
static struct batch *batch_for(const struct sim_object *owner, const struct sim_object *pod)
{
    struct batch *found = NULL;

    VEC_EACH(batch, &owner->batches) {
        if (!is_of_batch(pod, *batch))
            continue;
        found = *batch;
        if ((int64_t)found->active.count < found->template.parallelism)
            break;
    }
    return found;
}

static void adopt_pod(struct sim *sim, struct batch *batch, struct sim_object *pod)
{
    const struct numbering *numbering = &batch->template.numbering;
    int64_t inner = 0, outer = 0;

    pod->batch = batch;
    list_add(&batch->active, &pod->active);
    batch->running += pod->phase == SIM_RUNNING;
    if (!numbering->label || !str_to_int64(meta_label(pod->doc, numbering->label), &inner) ||
        inner < 0 || inner > INT32_MAX)
        return;
    if (numbering->stride && (!str_to_int64(meta_label(pod->doc, numbering->outer_label), &outer) ||
                              outer < 0 || outer > INT32_MAX))
        return;

    struct numbering *kept = ARENA_NEW(&sim->arena, struct numbering, 1);

    *kept = *numbering;
    pod->numbering = kept;
    pod->index = outer * numbering->stride + inner - numbering->first;
    batch->next_index = GREATER(batch->next_index, pod->index + 1);
}

void controller_resume(struct sim *sim, struct sim_object *owner, struct sim_object *const *pods,
                       size_t count)
{
    read_batches(sim, owner);
    for (size_t i = 0; i < count; i++) {
        struct batch *batch = batch_for(owner, pods[i]);

        if (batch)
            adopt_pod(sim, batch, pods[i]);
    }
    if (owner->batches.count == 1)
        owner->batches.items[0]->succeeded = GREATER(doc_int(owner->doc, "status.succeeded", 0), 0);
    VEC_EACH(batch, &owner->batches) {
        if (!is_suspended(owner))
            (*batch)->withheld = pods_wanted(owner, *batch) - (int64_t)(*batch)->active.count;
    }
    if (count)
        set_deadline(sim, owner);
}

static void touch_controller(struct sim *sim, const struct batch *batch)
{
    if (batch->owner)
        list_add(&sim->unsynced_owners, &batch->owner->unsynced);
}

void controller_pod_started(struct sim *sim, struct sim_object *pod)
{
    if (!pod->batch)
        return;
    pod->batch->running++;
    if (pod->owner && pod->owner->watcher)
        pod->owner->watcher->tell(pod->owner->watcher, pod, true);
    touch_controller(sim, pod->batch);
}

void controller_pod_ended(struct sim *sim, struct sim_object *pod, bool was_running)
{
    struct batch *batch = STEAL(pod->batch);

    if (!batch)
        return;
    list_remove(&pod->active);
    batch->running -= was_running;
    batch->succeeded += pod->phase == SIM_SUCCEEDED;
    batch->failed += pod->phase == SIM_FAILED;
    if (pod->numbering && pod->phase != SIM_SUCCEEDED) {
        struct vacancy *vacancy = ARENA_NEW(&sim->arena, struct vacancy, 1);

        vacancy->index = pod->index;
        heap_put(&batch->vacancies, &vacancy->slot);
    }
    if (pod->owner && pod->owner->watcher && was_running)
        pod->owner->watcher->tell(pod->owner->watcher, pod, false);
    touch_controller(sim, batch);
}

void controllers_sync(struct sim *sim)
{
    struct sim_object *owner;

    while ((owner = LIST_POP(&sim->unsynced_owners, struct sim_object, unsynced)))
        sync_owner(sim, owner);
    sim_collect_garbage(sim);
}
