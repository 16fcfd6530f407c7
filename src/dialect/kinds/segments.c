#include "dialect/kinds/segments.h"

#include "base/text.h"
#include "dialect/kinds/pod_index.h"

/* Beside the segments: the root, and the sets of a leader and its workers. */
enum {
    SETS_BESIDE_SEGMENTS = 8
};

static const char *annotation_of(const struct doc *template, const struct doc *outer,
                                 const char *key)
{
    return str_or(meta_annotation(template, key), str_or(meta_annotation(outer, key), NULL));
}

static struct topology_wish wish_of(const struct doc *template, const struct doc *outer,
                                    const char *required, const char *preferred)
{
    struct topology_wish wish = {annotation_of(template, outer, TOPOLOGY_ANNOTATION),
                                 annotation_of(template, outer, required),
                                 annotation_of(template, outer, preferred)};

    return wish_has_level(wish) ? wish : (struct topology_wish){0};
}

struct role_wishes role_wishes_of(const struct doc *template, const struct doc *outer)
{
    return (struct role_wishes){
        wish_of(template, outer, REQUIRED_LEVEL_ANNOTATION, PREFERRED_LEVEL_ANNOTATION),
        wish_of(template, outer, SEGMENT_REQUIRED_ANNOTATION, SEGMENT_PREFERRED_ANNOTATION),
        annotation_of(template, outer, SEGMENT_SIZE_ANNOTATION)};
}

bool role_segment_size(const struct role_wishes *wishes, int64_t *size, struct error *err)
{
    if (!wishes->segment_size)
        return !wishes->segment.required ||
               error_set(err, "annotation %s needs %s", SEGMENT_REQUIRED_ANNOTATION,
                         SEGMENT_SIZE_ANNOTATION);
    return (str_to_int64(wishes->segment_size, size) && *size > 0 && *size <= INT32_MAX) ||
           error_set(err, "annotation %s: expected a number of pods above 0, got '%.64s'",
                     SEGMENT_SIZE_ANNOTATION, wishes->segment_size);
}

bool cut_add(struct gang_rule *rule, const struct gang *gang, const char *role, struct cut cut,
             struct error *err)
{
    const int64_t numbers[] = {cut.size, cut.count, cut.first_index, cut.hosts};

    if (cut.count > MOST_SEGMENTS ||
        gang->sets.count + cut.count > MOST_SEGMENTS + SETS_BESIDE_SEGMENTS)
        return error_set(err, "a segment size of %lld makes more than %d segments",
                         (long long)cut.size, MOST_SEGMENTS);

    struct cut *kept = ARENA_NEW(&rule->arena, struct cut, 1);

    *kept = cut;
    kept->prefix = arena_strdup(&rule->arena, cut.prefix);
    kept->first_leaf = arena_strdup(&rule->arena, cut.first_leaf);
    map_put(&rule->cuts, arena_strdup(&rule->arena, role), kept);
    rule->hash = hash_bytes(hash_string(rule->hash, role), numbers, sizeof(numbers));
    return true;
}

bool role_add(struct gang_rule *rule, struct gang *gang, uint32_t parent, const struct role *role,
              struct error *err)
{
    int64_t size = 0;

    if (!role_segment_size(&role->wishes, &size, err))
        return false;

    int64_t count = size ? (role->pods + size - 1) / size : 0;
    uint32_t self = gang_add(gang, parent, role->name, count ? count : role->minimum);

    gang_wish(gang, self, role->wishes.whole);
    if (count && !cut_add(rule, gang, role->name,
                          (struct cut){role->name, NULL, size, count, 0, role->hosts,
                                       role->names_end_in_index},
                          err))
        return false;
    for (int64_t i = 0; i < count; i++) {
        AUTO_FREE char *name = str_printf("%s-%lld", role->name, (long long)i);
        int64_t minimum = i * size < role->minimum ? LESSER(size, role->pods - i * size) : 0;

        gang_wish(gang, gang_add(gang, self, name, minimum), role->wishes.segment);
    }
    return true;
}

const char *segment_of_pod(struct arena *arena, const struct gang_rule *rule, const char *role,
                           const char *pod_name, const struct meta *pod)
{
    const struct cut *cut = rule ? map_get(&rule->cuts, role) : NULL;

    if (!cut)
        return role;

    const char *dash = strrchr(pod_name, '-');
    int64_t index = pod_index(pod, cut->hosts);

    if (index == NO_INDEX && !(cut->names_end_in_index && dash && str_to_int64(dash + 1, &index)))
        return role;

    /* After a scale-down, pods may outlast their segment for a while. */
    int64_t segment = LESSER(GREATER(index - cut->first_index, 0) / cut->size, cut->count - 1);

    return !segment && cut->first_leaf
               ? cut->first_leaf
               : arena_printf(arena, "%s-%lld", cut->prefix, (long long)segment);
}
