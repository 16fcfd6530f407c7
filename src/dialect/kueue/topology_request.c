#include "dialect/kueue/topology_request.h"

#include "dialect/kinds/pod_index.h"
#include "dialect/kueue/names.h"
#include "dialect/kueue/workload.h"
#include "format/json.h"

#define SLICINGS "podsetSliceRequiredTopologyConstraints"

static bool put_slicings(struct arena *arena, struct doc *request, const char *text,
                         struct error *err)
{
    AUTO(json_reader) struct json_reader *reader = json_reader_new();
    const struct doc *list = json_read(reader, arena, text, strlen(text), err);

    if (!doc_is(list, DOC_ARRAY) || !doc_first(list))
        return error_set(
            err, "annotation %s: expected a JSON list of {\"topology\", \"size\"}, got '%.64s'",
            KUEUE_SLICINGS, text);
    doc_set(request, SLICINGS, doc_copy(arena, list));
    return true;
}

static bool put_slice_size(struct arena *arena, struct doc *request, const struct job_set *set,
                           struct error *err)
{
    const char *text = meta_annotation(set->template, KUEUE_SLICE_SIZE);
    /* By default a slice is one Job of a JobSet, or one replica of a Ray group. */
    int64_t size = doc_get(request, "podSetSliceRequiredTopology") ? set->numbering.stride : 0;

    if (text && (!str_to_int64(text, &size) || size < 1 || size > INT32_MAX))
        return error_set(err, "annotation %s: expected a whole number above 0, got '%.64s'",
                         KUEUE_SLICE_SIZE, text);
    if (size)
        doc_put_int(arena, request, "podSetSliceSize", size);
    return true;
}

static void put_numbering(struct arena *arena, struct doc *request, const struct job_set *set)
{
    doc_put_string(arena, request, "podIndexLabel", set->numbering.label);
    if (!set->numbering.stride)
        return;
    doc_put_string(arena, request, "subGroupIndexLabel", set->numbering.outer_label);
    doc_put_int(arena, request, "subGroupCount", set->count / set->numbering.stride);
}

bool topology_request_of(struct arena *arena, const struct job_set *set, struct doc **request,
                         struct error *err)
{
    static const struct pair copied[] = {{KUEUE_REQUIRED_LEVEL, "required"},
                                         {KUEUE_PREFERRED_LEVEL, "preferred"},
                                         {KUEUE_SET_GROUP, "podSetGroupName"},
                                         {KUEUE_SLICE_LEVEL, "podSetSliceRequiredTopology"}};
    const char *unconstrained = meta_annotation(set->template, KUEUE_UNCONSTRAINED);
    const char *slicings = meta_annotation(set->template, KUEUE_SLICINGS);
    struct doc *made = doc_new(arena, DOC_OBJECT, NULL);

    *request = NULL;
    for (size_t i = 0; i < ARRAY_LEN(copied); i++) {
        const char *value = meta_annotation(set->template, copied[i].key);

        if (value && !*value)
            return error_set(err, "annotation %s is empty", copied[i].key);
        doc_put_string(arena, made, copied[i].value, value);
    }
    if (str_equal(unconstrained, "true"))
        doc_put_bool(arena, made, "unconstrained", true);
    else if (unconstrained && !str_equal(unconstrained, "false"))
        return error_set(err, "annotation %s: expected true or false, got '%.64s'",
                         KUEUE_UNCONSTRAINED, unconstrained);
    if (!put_slice_size(arena, made, set, err) ||
        (slicings && !put_slicings(arena, made, slicings, err)))
        return false;
    if (doc_first(made)) {
        put_numbering(arena, made, set);
        *request = made;
    }
    return true;
}

static bool read_slicings(const struct doc *request, struct set_wish *wish, struct error *err)
{
    struct slicing single = {str_or(doc_string(request, "podSetSliceRequiredTopology"), NULL),
                             doc_int(request, "podSetSliceSize", 0)};
    const struct doc *list = doc_get(request, SLICINGS);

    if (!single.level != (single.size < 1))
        return error_set(err, "%s and %s go together", KUEUE_SLICE_LEVEL, KUEUE_SLICE_SIZE);
    if (single.level && doc_first(list))
        return error_set(err, "%s replaces %s; give only one", KUEUE_SLICINGS, KUEUE_SLICE_LEVEL);
    if (doc_count(list) > MOST_SLICINGS)
        return error_set(err, "%s: expected at most %d entries, got %zu", KUEUE_SLICINGS,
                         MOST_SLICINGS, doc_count(list));
    if (single.level)
        wish->slicings[wish->slicing_count++] = single;
    DOC_EACH(entry, list) {
        struct slicing next = {doc_string(entry, "topology"), doc_int(entry, "size", 0)};
        int64_t outer =
            wish->slicing_count ? wish->slicings[wish->slicing_count - 1].size : next.size;

        if (str_empty(next.level) || next.size < 1 || next.size > INT32_MAX)
            return error_set(err, "%s: each entry needs a topology, and a size above 0",
                             KUEUE_SLICINGS);
        if (outer % next.size)
            return error_set(err, "%s: the size %lld does not divide the %lld before it",
                             KUEUE_SLICINGS, (long long)next.size, (long long)outer);
        wish->slicings[wish->slicing_count++] = next;
    }
    return true;
}

static bool read_wish(const struct doc *request, struct set_wish *wish, struct error *err)
{
    *wish = (struct set_wish){str_or(doc_string(request, "required"), NULL),
                              str_or(doc_string(request, "preferred"), NULL),
                              str_or(doc_string(request, "podSetGroupName"), NULL),
                              doc_bool(request, "unconstrained", false)};
    if (!!wish->required + !!wish->preferred + wish->unconstrained > 1)
        return error_set(err, "only one of %s, %s and %s may be given", KUEUE_REQUIRED_LEVEL,
                         KUEUE_PREFERRED_LEVEL, KUEUE_UNCONSTRAINED);
    if (!read_slicings(request, wish, err))
        return false;
    return !wish->group || ((wish->required || wish->preferred) && !wish->slicing_count) ||
           error_set(err, "%s needs a required or a preferred level, and no slices",
                     KUEUE_SET_GROUP);
}

static bool check_set(struct arena *arena, const struct job_sets *sets, size_t index, bool of_pod,
                      struct set_wish *wishes, struct error *err)
{
    const struct job_set *set = &sets->items[index];
    struct set_wish *wish = &wishes[index];
    struct doc *request;

    if (!topology_request_of(arena, set, &request, err) || !read_wish(request, wish, err))
        return false;
    if (!of_pod && !set->least && set->count && wish->slicings[0].size > set->count)
        return error_set(err, "a slice of %lld pods is larger than its %lld",
                         (long long)wish->slicings[0].size, (long long)set->count);
    for (const struct set_wish *other = wishes; wish->group && other < wish; other++) {
        if (str_equal(other->group, wish->group) && !(str_equal(other->required, wish->required) &&
                                                      str_equal(other->preferred, wish->preferred)))
            return error_set(err, "the pod sets of %s '%.64s' must ask for the same level",
                             KUEUE_SET_GROUP, wish->group);
    }
    return true;
}

bool topology_requests_check(struct arena *arena, const struct job_sets *sets, bool of_pod,
                             struct error *err)
{
    struct set_wish wishes[JOB_MAX_SETS];

    for (size_t i = 0; i < sets->count; i++) {
        if (!check_set(arena, sets, i, of_pod, wishes, err))
            return error_wrap(err, "pod set '%.64s'", sets->items[i].name);
    }
    return true;
}

bool pod_set_read_wish(struct arena *arena, const struct doc *set, struct set_wish *wish,
                       struct error *err)
{
    struct doc *request = doc_get(set, "topologyRequest");

    if ((request ||
         topology_request_of(arena, &(struct job_set){.template = doc_get(set, "template")},
                             &request, err)) &&
        read_wish(request, wish, err))
        return true;
    *wish = (struct set_wish){0};
    return false;
}

int64_t pod_set_index_of(const struct doc *set, const struct meta *pod)
{
    const struct doc *request = doc_get(set, "topologyRequest");
    int64_t rounds = doc_int(request, "subGroupCount", 0);
    int64_t index = pod_index_at(pod, doc_string(request, "podIndexLabel"));
    int64_t round = pod_index_at(pod, doc_string(request, "subGroupIndexLabel"));
    int64_t offset = pod_index_at(pod, KUEUE "pod-index-offset");

    if (index == NO_INDEX)
        index = pod_index(pod, 0);
    else if (rounds > 0 && round != NO_INDEX)
        index += round * (pod_set_size(set) / rounds);
    /* A LeaderWorkerSet counts its leader first, even where that is a set of its own. */
    if (offset == NO_INDEX)
        offset = pairs_get(pod->labels, LWS_INDEX_LABEL) && str_equal(pod_set_name(set), "worker");
    return GREATER(index - offset, NO_INDEX);
}
