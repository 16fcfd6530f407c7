#include "dialect/kai/gpu_wiring.h"

#include "base/map.h"
#include "dialect/core/fraction.h"
#include "dialect/core/meta.h"
#include "dialect/core/request.h"
#include "format/json_patch.h"

#define EXTRA_SUFFIX "-evar"
#define CDI_PREFIX "k8s.device-plugin.nvidia.com/gpu="

enum {
    /* Leaves room in a DNS label for all that is added. */
    LONGEST_BASE_BYTES = 33
};

static const char *const variables[] = {GPU_VISIBLE_VARIABLE, "GPU_PORTION", "RUNAI_NUM_OF_GPUS"};

/* The start of `name` as a DNS label. */
static const char *label_from(struct arena *arena, const char *name, size_t most_bytes)
{
    char *label = arena_strndup(arena, name, LESSER(strlen(name), most_bytes));
    char *end = label;

    for (char *at = label; *at; at++) {
        if ((*at >= 'a' && *at <= 'z') || (*at >= '0' && *at <= '9'))
            end = at + 1;
        else
            *at = '-';
    }
    *end = '\0';
    return str_or(label + strspn(label, "-"), "pod");
}

static const char *new_prefix(struct arena *arena, const struct doc *pod, uint64_t seed)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyz0123456789";
    const struct doc *metadata = doc_get(pod, "metadata");
    const char *base = str_or(
        doc_string(doc_first(doc_get(metadata, "ownerReferences")), "name"),
        str_or(doc_string(metadata, "name"), str_or(doc_string(metadata, "generateName"), "")));
    char random[8] = {0};

    for (size_t i = 0; i + 1 < sizeof(random); i++, seed /= sizeof(letters) - 1)
        random[i] = letters[seed % (sizeof(letters) - 1)];
    return arena_printf(arena, "%s-%s-shared-gpu", label_from(arena, base, LONGEST_BASE_BYTES),
                        random);
}

static const char *main_name_of(struct arena *arena, const char *prefix,
                                const struct gpu_container *container)
{
    return arena_printf(arena, "%s-%s%zu", prefix, container->init ? "i" : "", container->index);
}

/* A variable keeps its place, since later ones may refer to it. */
static void point_variable(struct arena *arena, struct doc *env, const char *name, const char *map)
{
    if (!doc_find(env, "name", name))
        doc_put_string(arena, doc_put_object(arena, env, NULL), "name", name);
    DOC_EACH(variable, env) {
        if (!str_equal(doc_string(variable, "name"), name))
            continue;
        doc_remove(variable, "value");
        doc_remove(variable, "valueFrom");

        struct doc *source =
            doc_put_object(arena, doc_put_object(arena, variable, "valueFrom"), "configMapKeyRef");

        doc_put_string(arena, source, "name", map);
        doc_put_string(arena, source, "key", name);
    }
}

static void add_extra_source(struct arena *arena, struct doc *container, const char *map)
{
    struct doc *sources = doc_ensure_array(arena, container, "envFrom");

    if (doc_find(sources, "configMapRef.name", map))
        return;

    struct doc *source =
        doc_put_object(arena, doc_put_object(arena, sources, NULL), "configMapRef");

    doc_put_string(arena, source, "name", map);
    doc_put_bool(arena, source, "optional", false);
}

static void add_volume(struct arena *arena, struct doc *spec, const char *map)
{
    struct doc *volumes = doc_ensure_array(arena, spec, "volumes");

    if (doc_find(volumes, "configMap.name", map))
        return;

    struct doc *volume = doc_put_object(arena, volumes, NULL);

    doc_put_string(arena, volume, "name",
                   arena_printf(arena, "%s-vol",
                                label_from(arena, map, LONGEST_LABEL_BYTES - strlen("-vol"))));
    doc_put_string(arena, doc_put_object(arena, volume, "configMap"), "name", map);
}

void gpu_wiring_add(struct arena *arena, struct doc *pod, uint64_t seed, const char *runtime_class)
{
    struct doc *spec = doc_get(pod, "spec");
    struct gpu_container container;
    struct error refused_by_validation;

    if (!fraction_container(pod, &container, &refused_by_validation))
        return;

    const char *prefix = meta_annotation(pod, GPU_MAP_PREFIX_ANNOTATION);

    if (str_empty(prefix))
        prefix = new_prefix(arena, pod, seed);

    const char *map = main_name_of(arena, prefix, &container);

    doc_put_string(arena,
                   doc_put_object(arena, doc_put_object(arena, pod, "metadata"), "annotations"),
                   GPU_MAP_PREFIX_ANNOTATION, prefix);
    for (size_t i = 0; i < ARRAY_LEN(variables); i++)
        point_variable(arena, doc_ensure_array(arena, container.doc, "env"), variables[i], map);
    add_extra_source(arena, container.doc, arena_printf(arena, "%s" EXTRA_SUFFIX, map));
    add_volume(arena, spec, map);
    if (str_empty(doc_string(spec, "runtimeClassName")))
        doc_put_string(arena, spec, "runtimeClassName", runtime_class);
}

const char *gpu_wiring_read(struct arena *arena, const struct doc *pod)
{
    const char *prefix = meta_annotation(pod, GPU_MAP_PREFIX_ANNOTATION);
    struct gpu_container container;
    struct error unused;

    if (str_empty(prefix) || !fraction_container(pod, &container, &unused))
        return NULL;

    const char *map = main_name_of(arena, prefix, &container);

    return doc_find(doc_get(container.doc, "env"), "valueFrom.configMapKeyRef.name", map) ? map
                                                                                          : NULL;
}

static void put_grant(struct arena *arena, struct doc *data, const struct gpu_grant *grant)
{
    long long hundredths = GREATER((grant->share * 100 + NANO / 2) / NANO, 1);
    SCOPED(text) struct text devices = {0};

    for (size_t i = 0; i < grant->count; i++)
        text_printf(&devices, "%s%s%s", i ? "," : "", grant->cdi ? CDI_PREFIX : "",
                    grant->devices[i]);
    doc_put_string(arena, data, variables[0], arena_strdup(arena, text_string(&devices)));
    for (size_t i = 1; i < ARRAY_LEN(variables); i++)
        doc_put_string(arena, data, variables[i],
                       arena_printf(arena, "%lld.%02lld", hundredths / 100, hundredths % 100));
}

struct doc *gpu_map_write(struct arena *arena, const struct reference *pod, const char *main_name,
                          enum gpu_map which, const struct gpu_grant *grant)
{
    const char *name = arena_printf(arena, "%s%s", main_name, which ? EXTRA_SUFFIX : "");
    struct doc *map = doc_new(arena, DOC_OBJECT, NULL);
    struct doc *metadata =
        write_header(arena, map, &(struct reference){"v1", "ConfigMap", pod->namespace, name});
    struct doc *data = doc_put_object(arena, map, "data");

    write_owner(arena, metadata, pod);
    if (which == GPU_MAP_MAIN)
        put_grant(arena, data, grant);
    else if (grant->memory_mib)
        doc_put_string(arena, data, "CUDA_DEVICE_MEMORY_LIMIT",
                       arena_printf(arena, "%lldm", (long long)grant->memory_mib));
    return map;
}

struct doc *gpu_map_rewrite(struct arena *arena, const struct doc *map)
{
    struct doc *patch = doc_new(arena, DOC_ARRAY, NULL);

    json_patch_add(arena, patch, "test", "/metadata/ownerReferences/0/uid",
                   doc_get(doc_first(doc_at(map, "metadata.ownerReferences")), "uid"));
    json_patch_add(arena, patch, "add", "/data", doc_get(map, "data"));
    return patch;
}

const char *gpu_received_type(const struct shape *shape)
{
    return shape->fraction.count              ? "Fraction"
           : request_has_mig(&shape->request) ? "MigInstance"
                                              : "Regular";
}

bool gpu_operator_uses_cdi(const struct doc *cluster_policy)
{
    /* From this release on, enabling CDI also makes it the default. */
    enum {
        YEAR = 25,
        MONTH = 10
    };
    const char *version = str_or(meta_label(cluster_policy, "app.kubernetes.io/version"), "");
    char *rest;
    long year = strtol(version + (*version == 'v'), &rest, 10);
    long month = *rest == '.' ? strtol(rest + 1, NULL, 10) : 0;

    return doc_bool(cluster_policy, "spec.cdi.enabled", false) &&
           (year > YEAR || (year == YEAR && month >= MONTH) ||
            doc_bool(cluster_policy, "spec.cdi.default", false));
}
