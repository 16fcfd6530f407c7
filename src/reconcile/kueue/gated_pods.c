/* Pods that have no job to be suspended: lone ones, groups, and those of serving kinds. Admission
 * takes their gates off, and eviction deletes them. */
#include "dialect/kueue/job.h"
#include "dialect/kueue/names.h"
#include "reconcile/kueue/admission.h"

struct members {
    struct gated_pod **pods; /* oldest first */
    size_t count;
};

static bool is_live(const struct gated_pod *own)
{
    return own->pod->phase == PHASE_LIVE && !own->pod->meta.deleting;
}

static int by_age(const void *left, const void *right)
{
    const struct managed_pod *a = (*(struct gated_pod *const *)left)->pod,
                             *b = (*(struct gated_pod *const *)right)->pod;

    return a->meta.age != b->meta.age ? COMPARE(a->meta.age, b->meta.age)
                                      : strcmp(a->entry->object.name, b->entry->object.name);
}

static struct members members_of(const struct situation *situation)
{
    const struct admission *admission = situation->admission;
    struct members members = {
        ARENA_NEW(situation->arena, struct gated_pod *, admission->gated_pods)};

    LIST_EACH(pod, &admission->pods, struct managed_pod, of_admission) {
        if (pod->own && pod->own->counted)
            members.pods[members.count++] = pod->own;
    }
    qsort(members.pods, members.count, sizeof(*members.pods), by_age);
    return members;
}

static void set_problem(struct situation *situation, const char *message)
{
    situation->problem_reason = "ErrWorkloadCompose";
    situation->problem = message;
}

static bool add_to_role(struct situation *situation, const struct gated_pod *own, int64_t count)
{
    struct job_sets *sets = &situation->sets;
    const char *name = str_or(meta_annotation(own->doc, KUEUE_ROLE_HASH),
                              arena_printf(situation->arena, "%08x", (uint32_t)own->role_hash));
    size_t i = 0;

    while (i < sets->count && strcmp(sets->items[i].name, name) < 0)
        i++;
    if (i == sets->count || !str_equal(sets->items[i].name, name)) {
        if (sets->count == JOB_MAX_SETS)
            return false;
        memmove(&sets->items[i + 1], &sets->items[i], (sets->count++ - i) * sizeof(*sets->items));
        sets->items[i] = (struct job_set){name, own->doc};
    }
    sets->items[i].count += count;
    return true;
}

static void compose_group(struct situation *situation, struct members members, int64_t size)
{
    const struct doc *first = situation->described;
    bool fast = str_equal(meta_annotation(first, KUEUE_FAST_ADMISSION), "true");
    int64_t found = 0;

    for (size_t i = 0; i < members.count && found < size; i++) {
        const struct gated_pod *own = members.pods[i];

        if (!is_live(own))
            continue;
        if (!str_equal(job_queue_name(own->doc), job_queue_name(first)) ||
            !str_equal(meta_annotation(own->doc, KUEUE_GROUP_SIZE),
                       meta_annotation(first, KUEUE_GROUP_SIZE))) {
            set_problem(
                situation,
                arena_printf(situation->arena,
                             "pods '%s' and '%s' of its group disagree on the queue or the size",
                             situation->subject->name, own->pod->entry->object.name));
            return;
        }
        if (!add_to_role(situation, own, fast ? size : 1)) {
            set_problem(situation,
                        arena_printf(situation->arena, "its group has more than %d kinds of pod",
                                     JOB_MAX_SETS));
            return;
        }
        found += fast ? size : 1;
    }
    if (found < size) {
        situation->problem_reason = "GroupIncomplete";
        situation->problem =
            arena_printf(situation->arena, "its group is incomplete: %lld of %lld pods exist",
                         (long long)found, (long long)size);
        return;
    }
    situation_want(situation, job_queue_name(first));
    doc_put_string(
        situation->arena,
        doc_put_object(situation->arena, doc_get(situation->wanted, "metadata"), "annotations"),
        KUEUE_IS_GROUP, "true");
}

static size_t index_of(const struct doc *workload, const struct doc *wanted)
{
    size_t index = 0;

    for (const struct doc *set = doc_first(doc_at(workload, "spec.podSets")); set != wanted;
         set = set->next)
        index++;
    return LESSER(index, (size_t)JOB_MAX_SETS);
}

/* The stored Workload's pod set that the pod is, or would be, of; or NULL. */
static const struct doc *set_for(const struct situation *situation, const struct gated_pod *own)
{
    const struct doc *sets = doc_at(situation->stored, "spec.podSets");
    const struct workload_kind *row = situation->subject->kind->workload;
    const char *role = meta_annotation(own->doc, KUEUE_ROLE_HASH);
    const struct doc *given =
        workload_find_set(situation->stored, meta_label(own->doc, KUEUE_POD_SET));
    bool only = doc_first(sets) && !doc_first(sets)->next;

    if (given && gated_pod_is_released(own->pod))
        return given;
    if (row && only)
        return doc_first(sets);
    if (row && row->role_of)
        return workload_find_set(
            situation->stored,
            str_equal(row->role_of(situation->arena, own->pod->meta.labels), "leader") ? "leader"
                                                                                       : "worker");
    DOC_EACH(set, sets) {
        const struct doc *template = doc_get(set, "template");

        /* No name may get a pod in for less than it asks. */
        if (workload_request_hash(template) == own->request_hash &&
            (only || str_equal(pod_set_name(set), role) ||
             workload_role_hash(template) == own->role_hash))
            return set;
    }
    return NULL;
}

static void follow_group(struct situation *situation, struct members members)
{
    struct job_sets *sets = &situation->sets;
    bool any_live = false, given_up = false, all_done = true;

    sets->count = 0;
    DOC_EACH(set, doc_at(situation->stored, "spec.podSets")) {
        if (sets->count < JOB_MAX_SETS)
            sets->items[sets->count++] =
                (struct job_set){pod_set_name(set), .count = pod_set_size(set)};
    }
    if (str_equal(meta_annotation(situation->described, KUEUE_SERVING), "true"))
        return;
    for (size_t i = 0; i < members.count; i++) {
        const struct gated_pod *own = members.pods[i];
        const struct doc *set = own->pod->phase == PHASE_SUCCEEDED && !own->pod->meta.deleting
                                    ? set_for(situation, own)
                                    : NULL;

        any_live |= own->pod->phase == PHASE_LIVE;
        given_up |= str_equal(meta_annotation(own->doc, KUEUE_RETRIABLE), "false");
        if (set)
            sets->items[index_of(situation->stored, set)].reclaimable++;
    }
    for (struct job_set *set = sets->items; set < sets->items + sets->count; set++) {
        set->reclaimable = LESSER(set->reclaimable, set->count);
        all_done &= set->reclaimable == set->count;
    }
    situation->progress = (struct job_progress){
        all_done || (given_up && !any_live), true,
        all_done ? "all of its pods succeeded" : "its pods have ended, and will not be replaced"};
}

static void describe_group(struct situation *situation, struct members members)
{
    int64_t size = 0;

    str_to_int64(meta_annotation(situation->described, KUEUE_GROUP_SIZE), &size);
    situation->is_pod_group = true;
    situation->sets.count = 0;
    if (!str_equal(job_pod_group_name(situation->described), situation->admission->name))
        set_problem(situation, "its group has the name of another job's Workload");
    else if (situation->stored)
        follow_group(situation, members);
    else
        compose_group(situation, members, size);
}

void gated_pods_describe(struct situation *situation)
{
    struct members members = members_of(situation);
    const struct gated_pod *first = members.pods[0];
    struct lineage lineage;
    struct error err;

    lineage_of(situation->reconciler, first->pod, &lineage);

    const struct owner_entry *parent = gated_pod_parent(situation->reconciler, &lineage);
    enum pod_phase phase = first->pod->phase;

    situation->subject = parent ? &parent->object : &first->pod->entry->object;
    situation->described = parent ? parent->doc : first->doc;
    situation->prebuilt = !parent && job_prebuilt_name(first->doc);
    if (!parent && lineage.length == 1 && first->pod->meta.owner) {
        set_problem(situation, "its owner does not exist");
    } else if (!job_read(situation->arena, situation->subject->kind, situation->described,
                         &situation->sets, &err)) {
        set_problem(situation, arena_strdup(situation->arena, err.message));
    } else if (!parent && job_pod_group_name(first->doc)) {
        describe_group(situation, members);
    } else {
        situation_want(situation, job_queue_name(situation->described));
        situation->progress =
            (struct job_progress){!parent && phase != PHASE_LIVE, phase == PHASE_SUCCEEDED};
    }
    /* What has started, or is going, does not ask for a new Workload. */
    for (size_t i = 0; i < members.count && !situation->stored; i++) {
        if (is_live(members.pods[i]) &&
            !(situation->admission->lost_workload && gated_pod_is_released(members.pods[i]->pod)))
            return;
    }
    situation->wanted = situation->stored ? situation->wanted : NULL;
}

static bool draft_release(struct reconciler *reconciler, struct gated_pod *own,
                          struct intent *intent)
{
    struct admission *admission = own->pod->admission;
    struct injection injection = step_injection(reconciler, admission);
    struct doc *released = doc_copy(injection.arena, own->doc);
    struct error err;

    if (!admission->may_run || !admission->entry || !is_live(own) ||
        gated_pod_is_released(own->pod))
        return false;
    if (inject_pod(&injection, own->set, released, &err))
        return intent_fill_edit(intent, &own->pod->entry->object, own->doc, released,
                                GUARD_VERSION);
    xstrset(&admission->failure, err.message);
    admission_touch(reconciler, admission);
    return false;
}

static bool draft_ungate(struct reconciler *reconciler, const struct gated_pod *own,
                         struct intent *intent)
{
    struct doc *ungated = doc_copy(&reconciler->scratch, own->doc);

    pod_remove_kueue_gates(ungated);
    return own->pod->admission->may_run && pod_has_kueue_gate(own->doc) &&
           intent_fill_edit(intent, &own->pod->entry->object, own->doc, ungated, GUARD_VERSION);
}

static bool draft_mark(struct reconciler *reconciler, const struct gated_pod *own,
                       struct intent *intent)
{
    static const char *const types[] = {"TerminationTarget", "DisruptionTarget"};
    struct arena *arena = &reconciler->scratch;
    struct doc *patch = doc_new(arena, DOC_OBJECT, NULL);
    struct doc *conditions =
        doc_put_array(arena, doc_put_object(arena, patch, "status"), "conditions");

    doc_put_string(arena, doc_put_object(arena, patch, "metadata"), "uid",
                   own->pod->entry->object.uid);
    for (size_t i = 0; i < ARRAY_LEN(types); i++)
        write_condition(arena, conditions,
                        &(struct condition){types[i], true, "StoppedByKueue",
                                            admission_stop_words(own->pod->admission)},
                        NULL, reconciler->now_ms);
    return intent_fill(intent, INTENT_PATCH_STATUS, &own->pod->entry->object, patch);
}

static bool draft(struct reconciler *reconciler, struct chore *chore, struct intent *intent)
{
    struct gated_pod *own = CONTAINER_OF(chore, struct gated_pod, chore);

    if (own->errand == ERRAND_RELEASE)
        return draft_release(reconciler, own, intent);
    if (own->errand == ERRAND_UNGATE)
        return draft_ungate(reconciler, own, intent);
    if (own->errand == ERRAND_MARK)
        return draft_mark(reconciler, own, intent);
    if (own->errand != ERRAND_DELETE)
        return false;
    /* The pod may be gone, and this chore with it, before the answer comes. */
    if (!chore->failures)
        chores_tell(reconciler, &own->pod->entry->object, false,
                    own->surplus ? "ExcessPodDeleted" : "Stopped",
                    own->surplus ? "its group has all the pods that it declared"
                                 : admission_stop_words(own->pod->admission));
    admission_label_stop(own->pod->admission, intent);
    return intent_fill_deletion(intent, &own->pod->entry->object);
}

static bool finish(struct reconciler *reconciler, struct chore *chore, const struct intent *intent,
                   const struct outcome *outcome)
{
    struct gated_pod *own = CONTAINER_OF(chore, struct gated_pod, chore);
    const struct object *object = &own->pod->entry->object;

    if (!outcome_ok(outcome))
        return outcome->status != 404;
    if (intent->type == INTENT_PATCH_STATUS) {
        own->errand = ERRAND_DELETE;
        chore_want(reconciler, chore, chore->type);
    } else if (intent->type == INTENT_DELETE) {
        own->errand = ERRAND_DONE;
    } else if (own->counted) {
        chores_tell(reconciler, object, false, "Started", "its Workload is admitted");
        store_adopt(reconciler, intent, outcome);
    }
    return false;
}

static const struct chore_type errand_chore = {URGENCY_DECISION, draft, finish};

static void send_on(struct reconciler *reconciler, struct gated_pod *own, enum errand errand)
{
    if (own->errand >= ERRAND_MARK)
        return;
    own->errand = errand;
    if (errand)
        chore_want(reconciler, &own->chore, &errand_chore);
}

/* Gives the places of each set to the pods that have one, and then to the oldest. */
static void fill_places(const struct situation *situation, struct members members)
{
    int64_t taken[JOB_MAX_SETS + 1] = {0};

    for (int placed = 1; placed >= 0; placed--) {
        for (size_t i = 0; i < members.count; i++) {
            struct gated_pod *own = members.pods[i];
            bool released = gated_pod_is_released(own->pod);

            if (!(is_live(own) ||
                  (own->pod->phase == PHASE_SUCCEEDED && situation->is_pod_group)) ||
                (released || own->errand == ERRAND_RELEASE) != placed)
                continue;

            const struct doc *set = set_for(situation, own);
            bool condemned = !released && job_pod_is_condemned(situation->subject->kind,
                                                               situation->described, own->doc);
            bool has_place = set && !condemned &&
                             taken[index_of(situation->stored, set)]++ <
                                 workload_granted(situation->stored, set);

            if (released)
                continue;
            xstrset(&own->set, pod_set_name(set));
            own->surplus = set && !has_place && situation->is_pod_group;
            send_on(situation->reconciler, own,
                    own->surplus                                 ? ERRAND_DELETE
                    : has_place && situation->admission->may_run ? ERRAND_RELEASE
                                                                 : ERRAND_NONE);
        }
    }
}

void gated_pods_direct(const struct situation *situation)
{
    struct admission *admission = situation->admission;
    bool stops = admission->lost_workload ||
                 (situation_reserved(situation) &&
                  (condition_holds(situation->status, "Evicted") || situation_drifted(situation)));

    LIST_EACH(pod, &admission->pods, struct managed_pod, of_admission) {
        if (admission->may_run && pod->own && !pod->own->counted && is_live(pod->own) &&
            pod_has_kueue_gate(pod->own->doc))
            send_on(situation->reconciler, pod->own, ERRAND_UNGATE);
    }
    if (!admission->gated_pods)
        return;

    struct members members = members_of(situation);

    for (size_t i = 0; i < members.count && stops; i++) {
        if (is_live(members.pods[i]) && gated_pod_is_released(members.pods[i]->pod))
            send_on(situation->reconciler, members.pods[i], ERRAND_MARK);
    }
    if (situation->stored && !condition_holds(situation->status, "Finished"))
        fill_places(situation, members);
}
