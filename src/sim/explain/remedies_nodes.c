/* What an administrator can change of nodes. */
#include "dialect/core/meta.h"
#include "sim/explain/inquiry.h"

#define HOSTNAME_LABEL "kubernetes.io/hostname"

enum {
    MOST_NEW_NODES = 1024,
    NODES_FOR_UNKNOWN_WORK = 64
};

static bool is_cordoned(const struct sim_object *object)
{
    return kind_id(object->kind) == KIND_NODE && doc_bool(object->doc, "spec.unschedulable", false);
}

static void drop_passing_taints(struct doc *spec, const char *prefix)
{
    struct doc *taints = doc_get(spec, "taints");

    for (struct doc *taint = doc_first(taints), *next; taint; taint = next) {
        next = taint->next;
        if (str_starts(doc_string(taint, "key"), prefix))
            doc_remove_element(taints, taint);
    }
}

static void uncordon(const struct inquiry *inquiry, const struct remedy *remedy, int64_t level,
                     struct change *change)
{
    const char *last = NULL;
    int64_t done = 0;

    (void)remedy;
    LIST_EACH(node, &inquiry->scene->sim->others, struct sim_object, listed) {
        if (!is_cordoned(node) || done++ >= level)
            continue;

        struct doc *spec = doc_get(change_edit(change, node, EDIT_PATCH), "spec");

        doc_remove(spec, "unschedulable");
        drop_passing_taints(spec, "node.kubernetes.io/unschedulable");
        last = node->name;
    }
    if (level == 1)
        change_say(change, "uncordon the node '%s'", last);
    else
        change_say(change, "uncordon %lld nodes", (long long)level);
}

static const struct doc *offer_of(const struct doc *node)
{
    return doc_at(node,
                  doc_at(node, "status.allocatable") ? "status.allocatable" : "status.capacity");
}

static void add_copies(const struct inquiry *inquiry, const struct remedy *remedy, int64_t level,
                       struct change *change)
{
    const struct sim_object *model = remedy->object;
    struct arena *arena = change->arena;

    for (long long made = 0, number = 1; made < level; number++) {
        const char *name = arena_printf(arena, "like-%.40s-%lld", model->name, number);

        if (sim_find(inquiry->scene->sim, model->kind, NULL, name))
            continue;

        struct doc *node = change_create(change, model->kind, NULL, name);
        struct doc *labels = doc_copy_top(arena, doc_at(model->doc, "metadata.labels"));
        const struct doc *taints = doc_at(model->doc, "spec.taints");

        if (doc_get(labels, HOSTNAME_LABEL))
            doc_put_string(arena, labels, HOSTNAME_LABEL, name);
        doc_set(doc_get(node, "metadata"), "labels", labels);
        if (taints) {
            doc_set(doc_put_object(arena, node, "spec"), "taints", doc_copy(arena, taints));
            drop_passing_taints(doc_get(node, "spec"), "node.kubernetes.io/");
        }
        doc_set(doc_put_object(arena, node, "status"), "allocatable",
                doc_copy_top(arena, offer_of(model->doc)));
        made++;
    }
    change_say(change, "add %lld node%s like '%s'", (long long)level, plural(level), model->name);
}

/* Whether the node has all the labels that the pod, or else the job's template, selects. */
static bool is_selected(const struct inquiry *inquiry, const struct sim_object *node)
{
    const struct sim_object *pod = inquiry->tally.first_waiting;

    DOC_EACH(label, pod ? doc_at(pod->doc, "spec.nodeSelector")
                        : doc_at(inquiry->roots[0]->doc, "spec.template.spec.nodeSelector")) {
        if (label->key && !str_equal(meta_label(node->doc, label->key), doc_scalar(label, "")))
            return false;
    }
    return true;
}

static bool has_gpus(const struct sim_object *node)
{
    DOC_EACH(amount, offer_of(node->doc)) {
        if (amount->key && strstr(amount->key, "/gpu") && !str_equal(doc_scalar(amount, ""), "0"))
            return true;
    }
    return false;
}

/* One model for each sort of node, those that the work selects first. */
void remedies_of_nodes(const struct inquiry *inquiry, struct remedies *remedies)
{
    const struct scene *scene = inquiry->scene;
    uint64_t seen[MOST_VARIANTS];
    size_t count = 0;
    /* Suspended work has no pods to count. */
    int64_t cordoned = 0, pods = inquiry->tally.contender.workload ? 0 : NODES_FOR_UNKNOWN_WORK;

    for (size_t i = 0; i < scene->contender_count; i++)
        pods += scene->contenders[i].waiting_pods;
    LIST_EACH(node, &scene->sim->others, struct sim_object, listed)
        cordoned += is_cordoned(node);
    VEC_PUSH(&remedies->list, {"uncordon", uncordon, LESSER(cordoned, MOST_NEW_NODES)});
    for (int selected = 1; selected >= 0; selected--) {
        LIST_EACH(node, &scene->sim->others, struct sim_object, listed) {
            if (kind_id(node->kind) != KIND_NODE || count == MOST_VARIANTS ||
                is_selected(inquiry, node) != selected ||
                (inquiry->tally.contender.asked[METER_GPU] && !has_gpus(node)))
                continue;

            uint64_t sort =
                hash_number(doc_hash(offer_of(node->doc), NULL) ^
                                doc_hash(doc_at(node->doc, "metadata.labels"), HOSTNAME_LABEL),
                            doc_count(doc_at(node->doc, "spec.taints")));
            size_t i = 0;

            while (i < count && seen[i] != sort)
                i++;
            if (i < count)
                continue;
            seen[count++] = sort;
            VEC_PUSH(&remedies->list,
                     {"add-nodes", add_copies,
                      LESSER(pods + inquiry->tally.contender.waiting_pods, MOST_NEW_NODES), true,
                      .object = node});
        }
    }
}
