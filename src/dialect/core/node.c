#include "dialect/core/node.h"

#include "base/map.h"
#include "dialect/core/fraction.h"
#include "dialect/core/request.h"

/* A bad condition counts as the taint that the node controller is about to add for it. */
static const struct {
    const char *condition, *status, *taint;
} ailments[] = {
    {"Ready", "False", "node.kubernetes.io/not-ready"},
    {"Ready", "Unknown", "node.kubernetes.io/unreachable"},
    {"MemoryPressure", "True", "node.kubernetes.io/memory-pressure"},
    {"DiskPressure", "True", "node.kubernetes.io/disk-pressure"},
    {"PIDPressure", "True", "node.kubernetes.io/pid-pressure"},
    {"NetworkUnavailable", "True", "node.kubernetes.io/network-unavailable"},
};

static void read_taints(struct arena *arena, const struct doc *node, struct node_spec *spec)
{
    const struct doc *declared = doc_at(node, "spec.taints");
    struct taint *taints =
        ARENA_NEW(arena, struct taint, 1 + ARRAY_LEN(ailments) + doc_count(declared));
    size_t count = 0;

    if (doc_bool(node, "spec.unschedulable", false)) {
        taints[count++] =
            (struct taint){"node.kubernetes.io/unschedulable", "", "NoSchedule", REFUSAL_CORDON};
    }
    for (size_t i = 0; i < ARRAY_LEN(ailments); i++) {
        const struct doc *condition =
            doc_find(doc_at(node, "status.conditions"), "type", ailments[i].condition);
        const char *status = doc_scalar(condition, "status");

        /* Unquoted in a hand-written file, True and False are booleans. */
        if (status && strcasecmp(status, ailments[i].status) == 0)
            taints[count++] =
                (struct taint){ailments[i].taint, "", "NoSchedule", REFUSAL_UNHEALTHY};
    }
    spec->usable = count == 0;
    DOC_EACH(taint, declared) {
        const char *effect = doc_string(taint, "effect");

        bool soft = str_equal(effect, "PreferNoSchedule");

        if (soft || str_equal(effect, "NoSchedule") || str_equal(effect, "NoExecute")) {
            taints[count++] = (struct taint){str_or(doc_string(taint, "key"), ""),
                                             str_or(doc_scalar(taint, "value"), ""), effect,
                                             soft ? REFUSAL_NONE : REFUSAL_TAINT};
        }
    }
    spec->taints = taints;
    spec->taint_count = count;
}

bool node_read(struct arena *arena, const struct doc *node, struct node_spec *spec,
               struct error *err)
{
    const char *path =
        doc_at(node, "status.allocatable") ? "status.allocatable" : "status.capacity";

    read_taints(arena, node, spec);

    bool sound = request_read_capacity(arena, doc_at(node, path), &spec->capacity, err);

    spec->devices = fraction_read_devices(spec->labels, &spec->capacity);
    return sound || error_wrap(err, "%s", path);
}

uint64_t node_spec_hash(const struct node_spec *spec)
{
    uint64_t hash = hash_bytes(2U * spec->devices.divisible + spec->usable, spec->capacity.basic,
                               sizeof(spec->capacity.basic));

    for (size_t i = 0; i < spec->capacity.named_count; i++) {
        hash = hash_string(hash, spec->capacity.named[i].name);
        hash = hash_number(hash, (uint64_t)spec->capacity.named[i].amount);
    }
    for (const struct taint *taint = spec->taints; taint < spec->taints + spec->taint_count;
         taint++)
        hash = hash_string(hash_string(hash_string(hash, taint->key), taint->value), taint->effect);
    for (size_t i = 0; i < pairs_count(spec->labels); i++)
        hash = hash_string(hash_string(hash, spec->labels->items[i].key),
                           spec->labels->items[i].value);
    return hash;
}
