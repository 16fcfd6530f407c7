/* Grove: a PodCliqueSet's pods are grouped by the PodGang that each of them names.
 *
 * Each replica of the set has a base gang: its cliques, and the replicas of its scaling groups up
 * to their minAvailable. Each further replica of a scaling group is a gang of its own. */
#include "dialect/core/writes.h"
#include "dialect/kinds/pod_index.h"
#include "dialect/kinds/rows.h"
#include "dialect/kinds/segments.h"

#define GANG_LABEL "grove.io/podgang"
#define CLIQUE_LABEL "grove.io/podclique"

static struct topology_wish wish_of(const struct doc *gang, const struct doc *holder)
{
    const struct doc *pack = doc_at(holder, "topologyConstraint.packConstraint");
    struct topology_wish wish = {str_or(meta_annotation(gang, GROVE_TOPOLOGY_ANNOTATION), NULL),
                                 str_or(doc_string(pack, "required"), NULL),
                                 str_or(doc_string(pack, "preferred"), NULL)};

    return wish_has_level(wish) ? wish : (struct topology_wish){0};
}

static void add_clique(struct gang_rule *rule, uint32_t parent, const struct doc *gang,
                       const struct doc *clique)
{
    char *name = (char *)row_lower(&rule->arena, doc_string(clique, "name"));

    gang_wish(&rule->gang, gang_add(&rule->gang, parent, name, row_count(clique, "minReplicas", 0)),
              wish_of(gang, clique));
    DOC_EACH(reference, doc_get(clique, "podReferences")) {
        const char *pod = arena_strdup(&rule->arena, str_or(doc_string(reference, "name"), ""));

        map_put(&rule->roles_by_pod, pod, name);
        rule->hash = hash_string(hash_string(rule->hash, pod), name);
    }
}

static bool pod_gang_gang(const struct doc *object, const struct doc *spec, struct gang_rule *rule,
                          struct error *err)
{
    const struct doc *cliques = doc_get(spec, "podgroups"),
                     *parents = doc_get(spec, "topologyConstraintGroupConfigs");
    SCOPED(map) struct map unplaced = {0};

    if (doc_count(cliques) + doc_count(parents) >= GANG_MAX_SETS)
        return error_set(err, "it has more than %d groups", GANG_MAX_SETS - 1);
    DOC_EACH(clique, cliques) {
        const char *name = doc_string(clique, "name");

        if (str_empty(name) || map_get(&unplaced, name))
            return error_set(err, "spec.podgroups: each needs a name of its own");
        map_put(&unplaced, name, clique);
    }
    if (!unplaced.count)
        return error_set(err, "spec.podgroups is empty");
    rule->class_name =
        arena_strdup(&rule->arena, str_or(doc_string(spec, "priorityClassName"), NULL));
    rule->hash = hash_string(rule->hash, rule->class_name);
    gang_wish(&rule->gang, gang_add(&rule->gang, 0, NULL, GANG_ALL), wish_of(object, spec));
    DOC_EACH(parent, parents) {
        const struct doc *names = doc_get(parent, "podGroupNames");

        if (!doc_first(names))
            continue;

        const char *name = row_lower(&rule->arena, str_or(doc_string(parent, "name"), "group"));
        uint32_t inner = gang_add(&rule->gang, 0, name, (int64_t)doc_count(names));

        gang_wish(&rule->gang, inner, wish_of(object, parent));
        DOC_EACH(member, names) {
            const char *clique_name = str_or(doc_string(member, ""), "");
            const struct doc *clique = map_remove(&unplaced, clique_name);

            if (!clique)
                return error_set(err,
                                 "group '%.64s' names '%.64s', which is not among spec.podgroups "
                                 "or is in another group",
                                 name, clique_name);
            add_clique(rule, inner, object, clique);
        }
    }
    DOC_EACH(clique, cliques) {
        if (map_get(&unplaced, doc_string(clique, "name")))
            add_clique(rule, 0, object, clique);
    }
    return true;
}

static const char *clique_of(struct arena *arena, const struct pairs *labels)
{
    return row_lower(arena, str_or(pairs_get(labels, CLIQUE_LABEL), ""));
}

const struct workload_kind pod_gang_kind = {.spec_path = "spec", .read_gang = pod_gang_gang};

/* What the operator would make, for the simulator. */
struct making {
    struct pod_templates *templates;
    struct arena *arena;
    const struct doc *set, *template;
    const char *set_name;
};

static bool has_room(const struct making *making)
{
    return making->templates->list.count <= MOST_POD_TEMPLATES;
}

/* A domain is taken for the name of a level; the operator would look its label up. */
static void put_constraint(struct arena *arena, struct doc *holder, const struct doc *asker)
{
    doc_put_string(arena,
                   doc_put_object(arena, doc_put_object(arena, holder, "topologyConstraint"),
                                  "packConstraint"),
                   "required", doc_string(asker, "topologyConstraint.packDomain"));
}

static struct doc *make_gang(const struct making *making, const char *suffix,
                             const struct doc *asker)
{
    struct arena *arena = making->arena;
    struct doc *gang = doc_put_object(arena, making->templates->parts, NULL);
    struct doc *metadata =
        write_header(arena, gang,
                     &(struct reference){POD_GANG_VERSION, "PodGang", NULL,
                                         arena_printf(arena, "%s-%s", making->set_name, suffix)});
    struct doc *spec = doc_put_object(arena, gang, "spec");

    doc_put_string(
        arena, doc_put_object(arena, metadata, "annotations"), GROVE_TOPOLOGY_ANNOTATION,
        str_or(doc_string(making->template, "topologyConstraint.topologyName"),
               str_or(meta_annotation(making->set, GROVE_TOPOLOGY_ANNOTATION), "grove-topology")));
    doc_put_string(arena, spec, "priorityClassName",
                   doc_string(making->template, "priorityClassName"));
    put_constraint(arena, spec, asker);
    return gang;
}

/* Returns the name of the PodClique. */
static const char *make_clique(const struct making *making, struct doc *gang, const char *prefix,
                               const struct doc *clique)
{
    struct arena *arena = making->arena;
    const char *suffix =
        arena_printf(arena, "%s-%s", prefix, str_or(doc_string(clique, "name"), ""));
    const char *name = arena_printf(arena, "%s-%s", making->set_name, suffix);
    int64_t replicas = row_count(clique, "spec.replicas", 1);
    struct doc *entry =
        doc_put_object(arena, doc_ensure_array(arena, doc_get(gang, "spec"), "podgroups"), NULL);
    struct doc *pod = doc_new(arena, DOC_OBJECT, NULL);
    struct pod_template *template = row_add_template(making->templates, suffix, pod, replicas);

    doc_put_string(arena, entry, "name", name);
    doc_put_int(arena, entry, "minReplicas", row_count(clique, "spec.minAvailable", replicas));
    put_constraint(arena, entry, clique);
    doc_set(doc_put_object(arena, pod, "metadata"), "labels",
            doc_copy_top(arena, doc_get(clique, "labels")));
    doc_set(doc_get(pod, "metadata"), "annotations",
            doc_copy_top(arena, doc_get(clique, "annotations")));
    if (doc_at(clique, "spec.podSpec"))
        doc_set(pod, "spec", doc_copy_top(arena, doc_at(clique, "spec.podSpec")));
    doc_put_string(arena, template->labels, GANG_LABEL, doc_string(gang, "metadata.name"));
    doc_put_string(arena, template->labels, CLIQUE_LABEL, name);
    template->numbering.label = GROVE_INDEX_LABEL;
    return name;
}

static void make_scaling_group(const struct making *making, struct doc *base, const char *replica,
                               const struct doc *group)
{
    struct arena *arena = making->arena;
    const char *prefix =
        arena_printf(arena, "%s-%s", replica, str_or(doc_string(group, "name"), ""));
    const struct doc *names = doc_get(group, "cliqueNames");
    int least = (int)row_count(group, "minAvailable", 1);

    for (int i = 0; i < row_count(group, "replicas", 1) && doc_first(names) && has_room(making);
         i++) {
        const char *own = arena_printf(arena, "%s-%d", prefix, i);
        struct doc *gang = i < least
                               ? base
                               : make_gang(making, arena_printf(arena, "%s-%d", prefix, i - least),
                                           making->template);
        struct doc *parent = doc_put_object(
            arena, doc_ensure_array(arena, doc_get(gang, "spec"), "topologyConstraintGroupConfigs"),
            NULL);
        struct doc *members = doc_put_array(arena, parent, "podGroupNames");

        doc_put_string(arena, parent, "name", arena_printf(arena, "%s-%s", making->set_name, own));
        put_constraint(arena, parent, group);
        DOC_EACH(name, names) {
            const struct doc *clique =
                doc_find(doc_get(making->template, "cliques"), "name", doc_string(name, ""));

            doc_put_string(arena, members, NULL, make_clique(making, gang, own, clique));
        }
    }
}

static bool is_scaled(const struct doc *groups, const struct doc *clique)
{
    DOC_EACH(group, groups) {
        if (doc_find(doc_get(group, "cliqueNames"), "", doc_string(clique, "name")))
            return true;
    }
    return false;
}

static void clique_set_templates(const struct doc *set, struct pod_templates *templates)
{
    struct making making = {templates, templates->arena, set, doc_at(set, "spec.template"),
                            str_or(doc_string(set, "metadata.name"), "")};
    const struct doc *groups = doc_get(making.template, "podCliqueScalingGroups");

    templates->parts = doc_new(making.arena, DOC_ARRAY, NULL);
    for (int i = 0; i < row_count(set, "spec.replicas", 1) && has_room(&making); i++) {
        const char *replica = arena_printf(making.arena, "%d", i);
        struct doc *base = make_gang(&making, replica, making.template);

        DOC_EACH(clique, doc_get(making.template, "cliques")) {
            if (!is_scaled(groups, clique))
                make_clique(&making, base, replica, clique);
        }
        DOC_EACH(group, groups)
            make_scaling_group(&making, base, replica, group);
        if (!templates->list.count)
            return;
    }
}

const struct workload_kind clique_set_kind = {
    .grouping = GROUP_EACH_PART,
    .part_kind = "PodGang",
    .part_label = GANG_LABEL,
    .spec_path = "",
    .rolls = true,
    .read_templates = clique_set_templates,
    .role_of = clique_of,
};
