#include "dialect/kai/pod_group.h"

#include "base/timestamp.h"
#include "dialect/kai/names.h"
#include "dialect/kai/records.h"
#include "dialect/kai/wishes.h"

static const struct field topology_fields[] = {
    {"topology", FIELD_STRING},
    {"requiredTopologyLevel", FIELD_STRING},
    {"preferredTopologyLevel", FIELD_STRING},
    {0},
};

static const struct field subgroup_fields[] = {
    {"name", FIELD_STRING},
    {"parent", FIELD_STRING},
    {"minMember", FIELD_INTEGER},
    {"minSubGroup", FIELD_INTEGER},
    {"topologyConstraint", FIELD_MAP, .members = topology_fields},
    {0},
};

static const struct field spec_fields[] = {
    {"queue", FIELD_STRING},
    {"minMember", FIELD_INTEGER},
    {"minSubGroup", FIELD_INTEGER},
    {"subGroups", FIELD_LIST},
    {"priorityClassName", FIELD_STRING},
    {"preemptibility", FIELD_STRING},
    {"markUnschedulable", FIELD_BOOL},
    {"topologyConstraint", FIELD_MAP, .members = topology_fields},
    {"schedulingBackoff", FIELD_INTEGER, "waiting work costs allot nothing"},
    {"preemptionDelay", FIELD_DURATION},
    {"stalenessGracePeriod", FIELD_SIGNED_DURATION},
    {0},
};

/* The flat list of subgroups, on its way to a tree. */
struct subgroup {
    const struct doc *doc;
    const char *name;
    struct subgroup *first_child, *last_child, *next_sibling;
    int64_t child_count;
};

static bool read_minimum(const struct subgroup *subgroup, int64_t *minimum, struct error *err)
{
    const struct doc *doc = subgroup->doc;
    const char *key = subgroup->child_count ? "minSubGroup" : "minMember";

    *minimum = doc_int(doc, key, subgroup->child_count ? subgroup->child_count : 1);
    if (doc_get(doc, "minSubGroup") && !subgroup->child_count)
        return error_set(err, "minSubGroup needs subgroups below it");
    if (doc_get(doc, "minSubGroup") && doc_int(doc, "minMember", 0))
        return error_set(err, "minMember and minSubGroup cannot both be given");
    if (subgroup->name && !subgroup->child_count && !doc_get(doc, "minMember"))
        return error_set(err, "minMember is missing");
    if (*minimum < 0 || *minimum > INT32_MAX)
        return error_set(err, "%s: expected 0 to %d, got %lld", key, INT32_MAX,
                         (long long)*minimum);
    return true;
}

static bool add_subtree(struct gang *gang, uint32_t parent, const struct subgroup *subgroup,
                        int depth, struct error *err)
{
    int64_t minimum;

    if (depth > GANG_MAX_DEPTH)
        return error_set(err, "spec.subGroups are nested more than %d deep", GANG_MAX_DEPTH);
    if (!read_minimum(subgroup, &minimum, err)) {
        return subgroup->name ? error_wrap(err, "subgroup '%.64s'", subgroup->name)
                              : error_wrap(err, "spec");
    }

    uint32_t self = gang_add(gang, parent, subgroup->name, minimum);

    gang_wish(gang, self, wish_read(subgroup->doc));
    for (const struct subgroup *child = subgroup->first_child; child; child = child->next_sibling) {
        if (!add_subtree(gang, self, child, depth + 1, err))
            return false;
    }
    return true;
}

static void remark_on_subgroup(const struct subgroup *subgroup, struct remarks *remarks)
{
    AUTO_FREE char *who =
        subgroup->name ? str_printf("subgroup '%.64s'", subgroup->name) : xstrdup("spec");
    int64_t asked = doc_int(subgroup->doc, "minSubGroup", 0);

    if (!subgroup->child_count)
        return;
    if (asked > subgroup->child_count)
        remark(remarks, SEVERITY_WARNING,
               "%s: minSubGroup is %lld, but it has only %lld below it, so it cannot start", who,
               (long long)asked, (long long)subgroup->child_count);
    if (subgroup->name && doc_int(subgroup->doc, "minMember", 0) &&
        !doc_get(subgroup->doc, "minSubGroup"))
        remark(remarks, SEVERITY_WARNING,
               "%s: minMember is ignored, since it has subgroups; use minSubGroup", who);
}

static bool read_gang(const struct doc *spec, struct gang *gang, struct remarks *remarks,
                      struct error *err)
{
    const struct doc *list = doc_get(spec, "subGroups");
    size_t count = 1;

    if (doc_count(list) >= GANG_MAX_SETS)
        return error_set(err, "spec.subGroups has more than %d entries", GANG_MAX_SETS - 1);

    AUTO_FREE struct subgroup *all = xcalloc(doc_count(list) + 1, sizeof(*all));
    SCOPED(map) struct map by_name = {0};

    all[0].doc = spec;
    DOC_EACH(entry, list) {
        const char *name = doc_string(entry, "name");

        if (str_empty(name))
            return error_set(err, "a subgroup has no name");
        if (map_get(&by_name, name))
            return error_set(err, "subgroup '%.64s' is given twice", name);
        all[count] = (struct subgroup){entry, name};
        map_put(&by_name, name, &all[count++]);
    }
    for (struct subgroup *child = all + 1; child < all + count; child++) {
        const char *name = doc_string(child->doc, "parent");
        struct subgroup *parent = str_empty(name) ? all : map_get(&by_name, name);

        if (!parent)
            return error_set(err, "subgroup '%.64s' has the unknown parent '%.64s'", child->name,
                             name);
        *(parent->last_child ? &parent->last_child->next_sibling : &parent->first_child) = child;
        parent->last_child = child;
        parent->child_count++;
    }
    for (size_t i = 0; i < count; i++)
        remark_on_subgroup(&all[i], remarks);
    return add_subtree(gang, 0, all, 0, err) &&
           (gang->sets.count == count ||
            error_set(err, "the parents of spec.subGroups form a cycle"));
}

/* The parts of a PodGroup that pod_group_patch sets. A digest holds a hash of each member of the
 * first two, which a patch adds to, and of the others, which it replaces; and one of the topology
 * constraint, which it may leave alone. */
static const char *const merged_paths[] = {"metadata.labels", "metadata.annotations"};
static const char *const replaced_paths[] = {"spec.minMember",           "spec.minSubGroup",
                                             "spec.subGroups",           "spec.priorityClassName",
                                             "spec.preemptibility",      "spec.preemptionDelay",
                                             "spec.stalenessGracePeriod"};

static void fill_digest(struct pod_group_reading *reading, const struct doc *pod_group)
{
    uint64_t replaced = 0;

    for (size_t i = 0; i < ARRAY_LEN(merged_paths); i++) {
        DOC_EACH(member, doc_at(pod_group, merged_paths[i]))
            VEC_PUSH(&reading->digest, hash_string(doc_hash(member, NULL) + i, member->key));
    }
    for (size_t i = 0; i < ARRAY_LEN(replaced_paths); i++)
        replaced = hash_number(replaced, doc_hash(doc_at(pod_group, replaced_paths[i]), NULL));
    VEC_PUSH(&reading->digest, replaced);
    if (doc_at(pod_group, "spec.topologyConstraint"))
        VEC_PUSH(&reading->digest, doc_hash(doc_at(pod_group, "spec.topologyConstraint"), NULL));
}

static int by_number(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

bool pod_group_is_current(const struct pod_group_reading *reading, const struct doc *patch)
{
    SCOPED(pod_group_reading) struct pod_group_reading wanted = {0};

    fill_digest(&wanted, patch);
    VEC_EACH(hash, &wanted.digest) {
        if (!bsearch(hash, reading->digest.items, reading->digest.count, sizeof(*hash), by_number))
            return false;
    }
    return true;
}

static char *copy_unless_empty(const char *string)
{
    return xstrdup(str_or(string, NULL));
}

static void check_spec(struct pod_group_reading *reading, const struct doc *spec)
{
    const char *preemptibility = str_or(reading->preemptibility, "preemptible");
    struct error err;

    remarks_check_fields(&reading->remarks, spec, "spec", spec_fields);
    DOC_EACH(entry, doc_get(spec, "subGroups"))
        remarks_check_fields(&reading->remarks, entry, "spec.subGroups[]", subgroup_fields);
    if (!str_equal(preemptibility, "preemptible") &&
        !str_equal(preemptibility, "non-preemptible")) {
        remark(&reading->remarks, SEVERITY_ERROR,
               "spec.preemptibility: expected preemptible or non-preemptible, got '%.64s'",
               preemptibility);
    }
    if (!remarks_error(&reading->remarks) &&
        !read_gang(spec, &reading->gang, &reading->remarks, &err))
        remark(&reading->remarks, SEVERITY_ERROR, "%s", err.message);
}

void pod_group_read(struct pod_group_reading *reading, const struct doc *pod_group)
{
    const struct doc *spec = doc_get(pod_group, "spec");

    pod_group_reading_release(reading);
    *reading = (struct pod_group_reading){
        .queue = copy_unless_empty(
            str_or(doc_string(spec, "queue"), meta_label(pod_group, QUEUE_LABEL))),
        .class_name = copy_unless_empty(doc_string(spec, "priorityClassName")),
        .preemptibility = copy_unless_empty(doc_string(spec, "preemptibility")),
        .queue_kind = copy_unless_empty(meta_annotation(pod_group, QUEUE_KIND_ANNOTATION)),
        .delay = copy_unless_empty(doc_scalar(spec, "preemptionDelay")),
        .grace = copy_unless_empty(doc_scalar(spec, "stalenessGracePeriod")),
        .time_limit = copy_unless_empty(meta_annotation(pod_group, TIME_LIMIT_ANNOTATION)),
        .hold = copy_unless_empty(meta_annotation(pod_group, HOLD_ANNOTATION)),
        .age = meta_age(pod_group),
        .marks_unschedulable = doc_bool(spec, "markUnschedulable", true),
    };
    check_spec(reading, spec);
    if (remarks_error(&reading->remarks)) {
        gang_release(&reading->gang);
        gang_wish(&reading->gang, gang_add(&reading->gang, 0, NULL, 1), wish_read(spec));
    }
    reading->generation = doc_int(pod_group, "metadata.generation", 0);
    fill_digest(reading, pod_group);
    VEC_SORT(&reading->digest, by_number);
}

void pod_group_reading_release(struct pod_group_reading *reading)
{
    free(reading->queue);
    free(reading->class_name);
    free(reading->preemptibility);
    free(reading->queue_kind);
    free(reading->delay);
    free(reading->grace);
    free(reading->time_limit);
    free(reading->hold);
    gang_release(&reading->gang);
    remarks_release(&reading->remarks);
    VEC_RELEASE(&reading->digest);
    *reading = (struct pod_group_reading){0};
}

struct waiting_since pod_group_read_waiting(const struct doc *status)
{
    const struct doc *condition = doc_first(doc_get(status, "schedulingConditions"));
    int64_t transition, ns;

    if (!str_to_int64(doc_string(condition, "transitionID"), &transition) || transition < 1 ||
        transition > INT32_MAX ||
        !timestamp_parse(doc_string(condition, "lastTransitionTime"), &ns))
        return (struct waiting_since){0};
    return (struct waiting_since){transition, ns / MS_NS};
}

const char *pod_group_read_reason(const struct doc *status)
{
    const struct doc *condition = doc_first(doc_get(status, "schedulingConditions"));
    const char *reason = doc_string(doc_first(doc_get(condition, "reasons")), "reason");

    return str_equal(reason, "PodSchedulingErrors") ? NO_ROOM_REASON : reason;
}
