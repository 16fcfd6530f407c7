#include "dialect/kai/gpu_reservation.h"
#include "dialect/kai/gpu_wiring.h"
#include "dialect/kai/pod_group.h"

#include "dialect/kai/names.h"
#include "dialect/kai/wishes.h"
#include "dialect/units.h"
#include "format/json.h"
#include "format/yaml_read.h"

/* Adds a line of YAML, with the value quoted where it would not read back as a string. */
static void add_yaml_line(struct arena *arena, struct text *out, const char *key, const char *value)
{
    struct doc scalar = {.type = DOC_STRING, .text = value};

    yaml_resolve_scalar(arena, &scalar);
    text_printf(out, "%s: ", key);
    if (scalar.type == DOC_STRING && !strpbrk(value, ":#\"'\n[]{}&*!|>%@`, "))
        text_add(out, value);
    else
        json_write_string(out, value);
    text_add_char(out, '\n');
}

static const char *top_owner_metadata(struct arena *arena, const struct reference *top)
{
    const char *slash = strchr(top->api_version, '/');
    size_t group_length = slash ? (size_t)(slash - top->api_version) : 0;
    SCOPED(text) struct text text = {0};

    add_yaml_line(arena, &text, "name", top->name);
    add_yaml_line(arena, &text, "uid", top->uid);
    add_yaml_line(arena, &text, "group", arena_strndup(arena, top->api_version, group_length));
    add_yaml_line(arena, &text, "version", slash ? slash + 1 : top->api_version);
    add_yaml_line(arena, &text, "kind", top->kind);
    return arena_strdup(arena, text_string(&text));
}

static struct doc *put_pairs(struct arena *arena, struct doc *metadata, const char *key,
                             const struct pairs *pairs)
{
    struct doc *object = doc_put_object(arena, metadata, key);

    for (size_t i = 0; i < pairs_count(pairs); i++)
        doc_append(object, pairs->items[i].key, doc_new(arena, DOC_STRING, pairs->items[i].value));
    return object;
}

static void put_missing(struct arena *arena, struct doc *object, const struct pairs *pairs)
{
    for (size_t i = 0; i < pairs_count(pairs); i++) {
        if (!doc_get(object, pairs->items[i].key))
            doc_put_string(arena, object, pairs->items[i].key, pairs->items[i].value);
    }
}

static void put_labels_and_annotations(struct arena *arena, struct doc *metadata,
                                       const struct group_source *source)
{
    static const char *const own_annotations[] = {
        POD_GROUP_ANNOTATION,         BOUND_QUEUE_ANNOTATION, QUEUE_KIND_ANNOTATION,
        BOUND_PREEMPTIBLE_ANNOTATION, HOLD_ANNOTATION,        TIMED_OUT_ANNOTATION,
        TIME_USED_ANNOTATION,         GPU_DEVICES_ANNOTATION, GPU_RECEIVED_ANNOTATION};
    const struct meta *meta = source->described->meta;
    struct doc *annotations = put_pairs(arena, metadata, "annotations", meta->annotations);
    struct doc *labels = put_pairs(arena, metadata, "labels", meta->labels);

    for (const struct ancestor *wrapper = source->top + 1; wrapper <= source->outermost;
         wrapper++) {
        put_missing(arena, labels, wrapper->meta->labels);
        put_missing(arena, annotations, wrapper->meta->annotations);
    }
    for (size_t i = 0; i < ARRAY_LEN(own_annotations); i++)
        doc_remove(annotations, own_annotations[i]);
    for (size_t i = 0; i < pairs_count(meta->labels); i++) {
        if (gpu_is_group_label(meta->labels->items[i].key))
            doc_remove(labels, meta->labels->items[i].key);
    }
    doc_put_string(arena, annotations, TOP_OWNER_ANNOTATION,
                   top_owner_metadata(arena, &source->top->self));
}

static void put_gang(struct arena *arena, struct doc *spec, const struct gang *gang)
{
    const struct gang_set *sets = gang->sets.items;
    bool *inner = ARENA_NEW(arena, bool, gang->sets.count);
    struct doc *list = gang->sets.count > 1 ? doc_put_array(arena, spec, "subGroups") : NULL;
    int64_t pods = 0;

    for (size_t i = 1; i < gang->sets.count; i++)
        inner[sets[i].parent] = true;
    for (size_t i = 1; i < gang->sets.count; i++) {
        struct doc *entry = doc_put_object(arena, list, NULL);

        doc_put_string(arena, entry, "name", sets[i].name);
        doc_put_string(arena, entry, "parent", sets[sets[i].parent].name);
        doc_put_int(arena, entry, inner[i] ? "minSubGroup" : "minMember", sets[i].minimum);
        wish_put(arena, entry, sets[i].wish);
        pods += inner[i] ? 0 : sets[i].minimum;
    }
    if (sets[0].minimum == GANG_ALL)
        doc_put_int(arena, spec, "minMember", LESSER(pods, INT32_MAX));
    else
        doc_put_int(arena, spec, inner[0] ? "minSubGroup" : "minMember", sets[0].minimum);
}

static void put_derived(struct arena *arena, struct doc *object,
                        const struct generated_group *group)
{
    struct doc *spec = doc_put_object(arena, object, "spec");

    put_labels_and_annotations(arena, doc_put_object(arena, object, "metadata"), group->source);
    put_gang(arena, spec, group->gang);
    if (group->owns_wish)
        wish_put(arena, spec, group->gang->sets.items->wish);
    doc_put_string(arena, spec, "priorityClassName", group->class_name);
    doc_put_string(arena, spec, "preemptibility", group->source->preemptibility);
    doc_put_string(arena, spec, "preemptionDelay", group->source->delay);
    doc_put_string(arena, spec, "stalenessGracePeriod", group->source->grace);
}

struct doc *pod_group_manifest(struct arena *arena, const struct generated_group *group)
{
    const struct kind *kind = kind_at(KIND_POD_GROUP);
    const struct group_source *source = group->source;
    const struct reference *owner = &source->anchor->self;
    struct doc *object = doc_new(arena, DOC_OBJECT, NULL);
    struct doc *metadata = write_header(
        arena, object,
        &(struct reference){kind->api_versions[0], kind->name, group->namespace, group->name});
    struct doc *spec = doc_put_object(arena, object, "spec");

    write_owner(arena, metadata, owner);
    put_derived(arena, object, group);
    doc_put_string(arena, spec, "queue", source->queue);
    doc_put_string(arena, doc_get(metadata, "annotations"), QUEUE_KIND_ANNOTATION,
                   source->queue_kind);
    doc_put_string(arena, doc_get(metadata, "labels"), source->pool_label, source->pool);
    return object;
}

struct doc *pod_group_patch(struct arena *arena, const struct generated_group *group)
{
    static const char *const cleared[] = {"minMember",       "minSubGroup",
                                          "subGroups",       "preemptibility",
                                          "preemptionDelay", "stalenessGracePeriod"};
    static const char *const levels[] = {"requiredTopologyLevel", "preferredTopologyLevel"};
    static const char *const users_labels[] = {QUEUE_LABEL, OLD_QUEUE_LABEL};
    struct doc *patch = doc_new(arena, DOC_OBJECT, NULL);

    for (size_t i = 0; i < ARRAY_LEN(cleared); i++)
        doc_put(arena, doc_put_object(arena, patch, "spec"), cleared[i], DOC_NULL, NULL);
    put_derived(arena, patch, group);

    struct doc *constraint = doc_at(patch, "spec.topologyConstraint");

    for (size_t i = 0; constraint && i < ARRAY_LEN(levels); i++) {
        if (!doc_get(constraint, levels[i]))
            doc_put(arena, constraint, levels[i], DOC_NULL, NULL);
    }
    for (size_t i = 0; i < ARRAY_LEN(users_labels); i++)
        doc_remove(doc_at(patch, "metadata.labels"), users_labels[i]);
    doc_remove(doc_at(patch, "metadata.labels"), group->source->pool_label);
    return patch;
}

static void put_queue_details(struct arena *arena, struct doc *entry, const struct reason *reason)
{
    const char *resource = unit_of(reason->meter)->resource;
    struct doc *details =
        doc_put_object(arena, doc_put_object(arena, entry, "details"), "queueDetails");
    bool quota = reason->kind == REASON_QUOTA;
    const struct {
        const char *key;
        total amount;
    } amounts[] = {
        {quota ? "queueDeservedResources" : "queueResourceLimits", reason->bound},
        {quota ? "queueAllocatedNonPreemptibleResources" : "queueAllocatedResources", reason->held},
        {quota ? "podGroupRequestedNonPreemptibleResources" : "podGroupRequestedResources",
         reason->asked},
    };

    doc_put_string(arena, details, "name", arena_strdup(arena, reason->queue->name));
    for (size_t i = 0; i < ARRAY_LEN(amounts); i++) {
        doc_put_string(arena, doc_put_object(arena, details, amounts[i].key), resource,
                       unit_quantity(arena, reason->meter, amounts[i].amount));
    }
}

static void put_waiting(struct arena *arena, struct doc *list, const struct explanation *waiting,
                        struct waiting_since since, const char *pool)
{
    struct doc *condition = write_condition(
        arena, list,
        &(struct condition){"UnschedulableOnNodePool", true, NO_ROOM_REASON, waiting->message},
        NULL, since.since_ms);
    struct doc *entry = doc_put_object(arena, doc_put_array(arena, condition, "reasons"), NULL);

    doc_put_string(arena, condition, "nodePool", pool);
    doc_put_string(arena, condition, "transitionID", unit_decimal(arena, since.transition, 1));
    doc_put_string(arena, entry, "reason",
                   str_equal(waiting->reason, NO_ROOM_REASON) ? "PodSchedulingErrors"
                                                              : waiting->reason);
    doc_put_string(arena, entry, "message", waiting->message);
    if (waiting->numbers.queue)
        put_queue_details(arena, entry, &waiting->numbers);
    if (waiting->numbers.delayed_until_ms)
        doc_put_string(arena, doc_put_object(arena, doc_get(condition, "reasons"), NULL), "reason",
                       "PreemptionDelayNotElapsed");
}

struct doc *pod_group_status(struct arena *arena, const struct usage *usage,
                             const struct explanation *waiting, struct waiting_since since,
                             const char *pool)
{
    struct doc *status = doc_new(arena, DOC_OBJECT, NULL);
    struct doc *resources = doc_put_object(arena, status, "resourcesStatus");

    usage_put(arena, doc_put_object(arena, resources, "requested"), usage, USE_REQUESTED);
    usage_put(arena, doc_put_object(arena, resources, "allocated"), usage, USE_ALLOCATED);
    usage_put(arena, doc_put_object(arena, resources, "allocatedNonPreemptible"), usage,
              USE_NON_PREEMPTIBLE);
    if (waiting)
        put_waiting(arena, doc_put_array(arena, status, "schedulingConditions"), waiting, since,
                    pool);
    return status;
}
