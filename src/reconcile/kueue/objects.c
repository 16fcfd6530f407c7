/* The objects that queues and Workloads refer to, and what the webhook is told of them. */
#include "reconcile/kueue/objects.h"

#include "dialect/kueue/names.h"
#include "dialect/restriction.h"
#include "format/json.h"
#include "reconcile/kueue/admission.h"

void kept_replace(struct reconciler *reconciler, struct kept *kept, const struct doc *doc)
{
    arena_release(&kept->arena);
    remarks_release(&kept->remarks);
    kept->doc = doc_copy(&kept->arena, doc);
    if (status_observe(&kept->memo, doc))
        list_add(&reconciler->kueue.unreported_objects, &kept->unreported);
}

bool kept_review(struct reconciler *reconciler, struct kept *kept)
{
    /* doc_hash would not tell an empty selector from none. */
    SCOPED(text) struct text content = {0};

    DOC_EACH(member, kept->doc) {
        if (!str_equal(member->key, "metadata") &&
            (!str_equal(member->key, "status") || kind_id(kept->object.kind) == KIND_CHECK))
            json_write(&content, member);
    }

    uint64_t hash = hash_string(restriction_hash(kept->doc), text_string(&content));

    hash = pool_hash(reconciler, hash, pool_of(reconciler, kept->doc));
    if (hash == kept->hash)
        return false;
    kept->hash = hash;
    kueue_touch(reconciler, kept->object.namespace);
    list_add(&reconciler->kueue.unreported_objects, &kept->unreported);
    VEC_EACH(item, &kept->remarks.list) {
        if (item->severity != SEVERITY_NOTE)
            chores_warn(reconciler, &kept->object,
                        item->severity == SEVERITY_ERROR ? "InvalidSpec" : "Misconfigured",
                        item->message);
    }
    return true;
}

void kept_set_elsewhere(struct reconciler *reconciler, struct kept *kept, bool elsewhere)
{
    kept->object.elsewhere = elsewhere;
    if (elsewhere)
        chore_cancel(reconciler, &kept->status);
}

void kept_release(struct reconciler *reconciler, struct object *object)
{
    struct kept *kept = (struct kept *)object;

    kueue_touch(reconciler, object->namespace);
    chore_cancel(reconciler, &kept->status);
    list_remove(&kept->unreported);
    remarks_release(&kept->remarks);
    arena_release(&kept->arena);
}

const struct doc *kept_doc(const struct reconciler *reconciler, enum kind_id kind, const char *name)
{
    const struct kept *kept = map_get(&reconciler->shelves[kind].objects, name);

    return kept ? kept->doc : NULL;
}

bool kept_finish_status(struct reconciler *reconciler, struct chore *chore,
                        const struct intent *intent, const struct outcome *outcome)
{
    (void)reconciler;
    return status_finish(&CONTAINER_OF(chore, struct kept, status)->memo, intent, outcome);
}

struct status_edit kueue_edit(struct reconciler *reconciler, const struct doc *object)
{
    /* A cluster's times are whole seconds, and a rehearsal's are exact. */
    return status_edit_of(&reconciler->scratch, object, reconciler->now_ms,
                          reconciler->epoch_ms ? 3 : 0);
}

static bool draft_check_status(struct reconciler *reconciler, struct chore *chore,
                               struct intent *intent)
{
    struct kept *check = CONTAINER_OF(chore, struct kept, status);
    struct status_edit edit = kueue_edit(reconciler, check->doc);

    if (!check_unsupported(check->doc))
        return false;
    condition_set(&edit, "Active", false, "Unsupported", check_unsupported(check->doc));
    return status_draft(&check->memo, intent, &check->object, edit.status);
}

const struct chore_type check_status_chore = {URGENCY_REPORT, draft_check_status,
                                              kept_finish_status};

static bool update(struct reconciler *reconciler, struct object *object, const struct doc *doc)
{
    struct kept *kept = (struct kept *)object;

    kept_replace(reconciler, kept, doc);
    if (kind_is_kueue(object->kind))
        kueue_object_check(object->kind, doc, &kept->remarks);
    kept_review(reconciler, kept);
    return false;
}

const struct keeper kept_keeper = {sizeof(struct kept), update, kept_release};

static bool update_flavor(struct reconciler *reconciler, struct object *object,
                          const struct doc *doc)
{
    struct kept *kept = (struct kept *)object;

    kept_replace(reconciler, kept, doc);

    struct flavor_spec spec = flavor_read(&reconciler->scratch, doc, &kept->remarks);

    if (kept_review(reconciler, kept))
        flavor_set(reconciler->engine, object->name, &spec);
    return false;
}

static void release_flavor(struct reconciler *reconciler, struct object *object)
{
    flavor_set(reconciler->engine, object->name, NULL);
    kept_release(reconciler, object);
}

const struct keeper flavor_keeper = {sizeof(struct kept), update_flavor, release_flavor};

static int by_string(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static uint64_t sort_and_hash(uint64_t hash, const char **names, size_t count)
{
    qsort(names, count, sizeof(*names), by_string);
    for (size_t i = 0; i < count; i++)
        hash = hash_string(hash, names[i]);
    return hash_number(hash, count);
}

static void list_namespaces(struct reconciler *reconciler, struct review_context *context)
{
    const struct map *namespaces = &reconciler->shelves[KIND_NAMESPACE].objects;
    struct arena *arena = &context->arena;

    context->unmanaged_namespaces = ARENA_NEW(arena, const char *, namespaces->count);
    context->default_queue_namespaces = ARENA_NEW(arena, const char *, namespaces->count);
    context->imposing_namespaces = ARENA_NEW(arena, const char *, namespaces->count);
    MAP_EACH(namespace, namespaces, struct object) {
        if (((const struct namespace_entry *)namespace)->imposes_scheduler)
            context->imposing_namespaces[context->imposing_namespace_count++] =
                arena_strdup(arena, namespace->name);
        if (!kueue_manages(reconciler, NULL, namespace->name))
            context->unmanaged_namespaces[context->unmanaged_namespace_count++] =
                arena_strdup(arena, namespace->name);
        else if (local_queue_find(reconciler, namespace->name, KUEUE_DEFAULT_NAME))
            context->default_queue_namespaces[context->default_queue_namespace_count++] =
                arena_strdup(arena, namespace->name);
    }
    context->hash = sort_and_hash(context->hash, context->unmanaged_namespaces,
                                  context->unmanaged_namespace_count);
    context->hash = sort_and_hash(context->hash, context->default_queue_namespaces,
                                  context->default_queue_namespace_count);
    context->hash = sort_and_hash(context->hash, context->imposing_namespaces,
                                  context->imposing_namespace_count);
}

struct review_context *reconciler_take_review_context(struct reconciler *reconciler)
{
    if (!reconciler->kueue.context_stale)
        return NULL;

    struct review_context *context = NEW(struct review_context);

    reconciler->kueue.context_stale = false;
    context->scheduler_names = arena_strdup(&context->arena, reconciler->scheduler_names);
    context->system_namespace = arena_strdup(&context->arena, reconciler->system_namespace);
    context->adds_retry_rule = reconciler->policy.adds_retry_rule;
    context->manages_unlabelled = reconciler->policy.kueue.manages_unlabelled;
    context->has_default_priority = kept_doc(reconciler, KIND_WORKLOAD_CLASS, KUEUE_DEFAULT_NAME);
    context->managed_kinds = reconciler->policy.kueue.managed_kinds;
    context->hash = hash_number(context->managed_kinds, 4U * context->adds_retry_rule +
                                                            2U * context->manages_unlabelled +
                                                            context->has_default_priority);
    context->blind_to_volumes = volumes_unread_kind(reconciler) != NULL;
    context->hash = hash_number(context->hash, context->blind_to_volumes);
    context->gpu_runtime_class = arena_strdup(&context->arena, sharing_runtime_class(reconciler));
    context->refuses_fractions = !reconciler->policy.gpu_sharing.enabled;
    context->hash =
        hash_string(context->hash + context->refuses_fractions, context->gpu_runtime_class);
    list_namespaces(reconciler, context);
    return context;
}
