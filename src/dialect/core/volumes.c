#include "dialect/core/volumes.h"

#include "base/map.h"
#include "dialect/core/affinity.h"
#include "dialect/core/meta.h"

#define CLASS_ANNOTATION "volume.beta.kubernetes.io/storage-class"

/* The disks that Kubernetes has built in. Some are now served by a CSI driver, under its limit. */
static const struct disk_type {
    const char *field, *id_field, *provisioner, *driver;
    enum {
        CONFLICT_NEVER,
        CONFLICT_WITH_WRITERS,
        CONFLICT_ALWAYS
    } conflict;
} disk_types[] = {
    {"awsElasticBlockStore", "volumeID", "kubernetes.io/aws-ebs", "ebs.csi.aws.com",
     CONFLICT_ALWAYS},
    {"gcePersistentDisk", "pdName", "kubernetes.io/gce-pd", "pd.csi.storage.gke.io",
     CONFLICT_WITH_WRITERS},
    {"azureDisk", "diskURI", "kubernetes.io/azure-disk", "disk.csi.azure.com"},
    {"cinder", "volumeID", "kubernetes.io/cinder", "cinder.csi.openstack.org"},
    {"portworxVolume", "volumeID", "kubernetes.io/portworx-volume", "pxd.portworx.com"},
    {"iscsi", "iqn", .conflict = CONFLICT_WITH_WRITERS},
    {"rbd", "image", .conflict = CONFLICT_WITH_WRITERS},
};

/* Each zone or region label, and the one that replaced it. */
static const struct pair zone_labels[] = {
    {"topology.kubernetes.io/zone"},
    {"topology.kubernetes.io/region"},
    {"failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"},
    {"failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"},
};

static const struct disk_type *disk_type_of(const struct doc *source)
{
    for (size_t i = 0; source && source->key && i < ARRAY_LEN(disk_types); i++) {
        if (str_equal(source->key, disk_types[i].field) && source->type == DOC_OBJECT)
            return &disk_types[i];
    }
    return NULL;
}

static bool is_claim(const struct doc *source)
{
    return source->type == DOC_OBJECT &&
           (str_equal(source->key, "persistentVolumeClaim") || str_equal(source->key, "ephemeral"));
}

static const struct doc *source_of(const struct doc *volume)
{
    DOC_EACH(source, volume) {
        if (is_claim(source) || disk_type_of(source))
            return source;
    }
    return NULL;
}

bool pod_has_volumes(const struct doc *spec)
{
    DOC_EACH(volume, doc_get(spec, "volumes")) {
        if (source_of(volume))
            return true;
    }
    return false;
}

static struct mount mount_of(const char *driver, const char *handle)
{
    return (struct mount){driver, hash_string(0, handle) | 1};
}

static const char *copy_string(struct arena *arena, const struct doc *doc, const char *path)
{
    return arena_strdup(arena, str_or(doc_string(doc, path), NULL));
}

/* An RBD image is one disk for each of its monitors: pods conflict if they share any. */
static void read_disk(struct arena *arena, const struct doc *source, struct pod_volumes *volumes)
{
    const struct disk_type *type = disk_type_of(source);
    const char *id = str_or(doc_string(source, type->id_field), "");
    const struct doc *monitor = doc_first(doc_get(source, "monitors"));

    do {
        volumes->items[volumes->count++] = (struct pod_volume){
            .mount = mount_of(type->driver, id),
            .disk = type->conflict ? arena_printf(arena, "%s/%s/%s/%s", type->field,
                                                  str_or(doc_string(monitor, ""), ""),
                                                  str_or(doc_string(source, "pool"), "rbd"), id)
                                   : NULL,
            .read_only =
                type->conflict == CONFLICT_WITH_WRITERS && doc_bool(source, "readOnly", false),
        };
    } while (monitor && (monitor = monitor->next));
}

struct pod_volumes pod_read_volumes(struct arena *arena, const struct doc *spec,
                                    const char *pod_name)
{
    size_t most = 0;

    DOC_EACH(volume, doc_get(spec, "volumes"))
        most += source_of(volume) ? 1 + doc_count(doc_get(source_of(volume), "monitors")) : 0;
    if (most > MOST_POD_VOLUMES)
        return (struct pod_volumes){.too_many = true};

    struct pod_volumes volumes = {ARENA_NEW(arena, struct pod_volume, most)};

    DOC_EACH(volume, doc_get(spec, "volumes")) {
        const struct doc *source = source_of(volume);
        struct pod_volume claim = {.ephemeral = source && str_equal(source->key, "ephemeral")};

        if (!source)
            continue;
        if (!is_claim(source)) {
            read_disk(arena, source, &volumes);
            continue;
        }
        if (!claim.ephemeral)
            claim.claim = arena_strdup(arena, str_or(doc_string(source, "claimName"), ""));
        else if (pod_name)
            claim.claim =
                arena_printf(arena, "%s-%s", pod_name, str_or(doc_string(volume, "name"), ""));
        else
            claim.template = source;

        size_t earlier = 0;

        while (earlier < volumes.count && !str_equal(volumes.items[earlier].claim, claim.claim))
            earlier++;
        if (!claim.claim || earlier == volumes.count)
            volumes.items[volumes.count++] = claim;
    }
    return volumes;
}

static bool read_bytes(const struct doc *value, int64_t *bytes, struct error *err)
{
    const char *text = doc_scalar(value, "");
    total nanos;

    if (!text)
        return error_set(err, "expected a quantity such as 10Gi");
    return quantity_parse(text, &nanos, err) &&
           ((nanos >= 0 && amount_from_nanos(nanos, 1, bytes)) ||
            error_set(err, "'%.64s' is out of range", text));
}

static struct volume_terms read_terms(struct arena *arena, const struct doc *object,
                                      const char *size_path)
{
    static const char *const modes[] = {"ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany",
                                        "ReadWriteOncePod"};
    const struct doc *spec = doc_get(object, "spec");
    const char *annotated = meta_annotation(object, CLASS_ANNOTATION);
    struct volume_terms terms = {
        .class_name =
            arena_strdup(arena, annotated ? annotated : doc_string(spec, "storageClassName")),
        .form = hash_string(hash_string(0, str_or(doc_string(spec, "volumeMode"), "Filesystem")),
                            str_or(doc_string(spec, "volumeAttributesClassName"), "")),
    };
    struct error err;

    for (size_t i = 0; i < ARRAY_LEN(modes); i++)
        terms.modes |= doc_find(doc_get(spec, "accessModes"), "", modes[i]) ? 1U << i : 0;
    if (!read_bytes(doc_at(object, size_path), &terms.bytes, &err))
        terms.problem = arena_printf(arena, "%s: %s", size_path, err.message);
    return terms;
}

struct claim_reading claim_read(struct arena *arena, const struct doc *claim)
{
    SCOPED(arena) struct arena scratch = {0};
    const struct doc *owner = meta_owner_reference(claim), *labels = doc_at(claim, "spec.selector");
    struct claim_reading reading = {
        .terms = read_terms(arena, claim, "spec.resources.requests.storage"),
        .volume_name = copy_string(arena, claim, "spec.volumeName"),
        .owner_uid = doc_bool(owner, "controller", false) ? copy_string(arena, owner, "uid") : NULL,
        .lost = str_equal(doc_string(claim, "status.phase"), "Lost"),
        .deleting = doc_at(claim, "metadata.deletionTimestamp") != NULL,
    };

    reading.bound = reading.volume_name && meta_annotation(claim, BIND_COMPLETED_ANNOTATION);
    if (reading.bound)
        return reading;
    reading.selected_node =
        arena_strdup(arena, str_or(meta_annotation(claim, SELECTED_NODE_ANNOTATION), NULL));
    if (labels) {
        struct selector borrowed = affinity_read_label_selector(&scratch, labels);

        reading.labels = selector_copy(arena, &borrowed);
    }
    return reading;
}

/* A label of a volume lists its zones, as in "a__b". */
static struct requirement in_zones(struct arena *arena, const char *key, const char *zones)
{
    struct requirement requirement = {key, MATCH_IN,
                                      ARENA_NEW(arena, const char *, strlen(zones) / 2 + 1)};

    for (const char *end; zones; zones = end ? end + 2 : NULL) {
        end = strstr(zones, "__");
        requirement.values[requirement.value_count++] =
            arena_strndup(arena, zones, end ? (size_t)(end - zones) : strlen(zones));
    }
    return requirement;
}

/* A node passes by that label, by its successor, or by having no such labels at all. */
static struct node_choice zone_choice(struct arena *arena, struct pair label, const char *zones)
{
    SCOPED(arena) struct arena scratch = {0};
    struct requirement unzoned[ARRAY_LEN(zone_labels)],
        direct = in_zones(&scratch, label.key, zones),
        renamed[] = {{label.key, MATCH_ABSENT}, in_zones(&scratch, label.value, zones)};
    const struct selector ways[] = {
        {&direct, 1}, {unzoned, ARRAY_LEN(unzoned)}, {renamed, ARRAY_LEN(renamed)}};

    for (size_t i = 0; i < ARRAY_LEN(zone_labels); i++)
        unzoned[i] = (struct requirement){zone_labels[i].key, MATCH_ABSENT};
    return node_choice_copy(
        arena, &(struct node_choice){ways, label.value ? 3 : 2, REFUSAL_VOLUME_ELSEWHERE});
}

static void read_zones(struct arena *arena, const struct doc *volume,
                       struct volume_reading *reading)
{
    struct node_choice *zones = NULL;

    for (size_t i = 0; i < ARRAY_LEN(zone_labels); i++) {
        const char *value = meta_label(volume, zone_labels[i].key);

        if (str_empty(value))
            continue;
        zones = zones ? zones : ARENA_NEW(arena, struct node_choice, ARRAY_LEN(zone_labels));
        zones[reading->zone_count++] = zone_choice(arena, zone_labels[i], value);
    }
    reading->zones = zones;
}

static struct node_choice anywhere(void)
{
    static const struct selector all = {0};

    return (struct node_choice){&all, 1, REFUSAL_VOLUME_ELSEWHERE};
}

struct volume_reading volume_read(struct arena *arena, const struct doc *volume)
{
    SCOPED(arena) struct arena scratch = {0};
    const struct doc *spec = doc_get(volume, "spec"),
                     *required = doc_at(spec, "nodeAffinity.required");
    const char *phase = doc_string(volume, "status.phase");
    struct volume_reading reading = {
        .terms = read_terms(arena, volume, "spec.capacity.storage"),
        .reach = anywhere(),
        .mount =
            mount_of(copy_string(arena, spec, "csi.driver"), doc_string(spec, "csi.volumeHandle")),
        .claim_namespace = copy_string(arena, spec, "claimRef.namespace"),
        .claim_name = copy_string(arena, spec, "claimRef.name"),
        .claim_uid = copy_string(arena, spec, "claimRef.uid"),
        .spent = doc_at(volume, "metadata.deletionTimestamp") || str_equal(phase, "Released") ||
                 str_equal(phase, "Failed"),
    };

    reading.available = str_equal(phase, "Available") && !doc_get(spec, "claimRef") &&
                        !reading.spent && !reading.terms.problem;
    if (required) {
        struct node_choice borrowed = affinity_read_node_choice(&scratch, required);

        borrowed.refusal = REFUSAL_VOLUME_ELSEWHERE;
        reading.reach = node_choice_copy(arena, &borrowed);
    }
    DOC_EACH(source, spec) {
        const struct disk_type *type = disk_type_of(source);

        if (type)
            reading.mount = mount_of(type->driver, str_or(doc_string(source, type->id_field), ""));
    }
    read_zones(arena, volume, &reading);
    return reading;
}

/* A term without expressions allows no node. */
static struct node_choice read_topologies(struct arena *arena, const struct doc *terms)
{
    struct selector *alternatives = ARENA_NEW(arena, struct selector, doc_count(terms));
    size_t count = 0;

    DOC_EACH(term, terms) {
        const struct doc *expressions = doc_get(term, "matchLabelExpressions");
        struct selector *selector = &alternatives[count++];

        selector->requirements = ARENA_NEW(arena, struct requirement, doc_count(expressions) + 1);
        DOC_EACH(expression, expressions) {
            const struct doc *values = doc_get(expression, "values");
            struct requirement requirement = {
                arena_strdup(arena, str_or(doc_string(expression, "key"), "")), MATCH_IN,
                ARENA_NEW(arena, const char *, doc_count(values))};

            DOC_EACH(value, values)
                requirement.values[requirement.value_count++] =
                    arena_strdup(arena, str_or(doc_scalar(value, ""), ""));
            selector->requirements[selector->count++] = requirement;
        }
        if (!selector->count)
            selector->requirements[selector->count++].match = MATCH_NEVER;
    }
    return count ? (struct node_choice){alternatives, count} : anywhere();
}

struct class_reading class_read(struct arena *arena, const struct doc *storage_class)
{
    const char *driver = copy_string(arena, storage_class, "provisioner");

    for (size_t i = 0; driver && i < ARRAY_LEN(disk_types); i++) {
        if (str_equal(driver, disk_types[i].provisioner))
            driver = disk_types[i].driver;
    }
    return (struct class_reading){
        .driver = str_equal(driver, "kubernetes.io/no-provisioner") ? NULL : driver,
        .topologies = read_topologies(arena, doc_get(storage_class, "allowedTopologies")),
        .waits_for_pod =
            str_equal(doc_string(storage_class, "volumeBindingMode"), "WaitForFirstConsumer"),
        .is_default = str_equal(
            meta_annotation(storage_class, "storageclass.kubernetes.io/is-default-class"), "true"),
        .age = meta_age(storage_class),
    };
}

int64_t capacity_read_bytes(const struct doc *capacity)
{
    const struct doc *largest = doc_get(capacity, "maximumVolumeSize");
    struct error unused;
    int64_t bytes = -1;

    return read_bytes(largest ? largest : doc_get(capacity, "capacity"), &bytes, &unused) ? bytes
                                                                                          : -1;
}

bool volume_can_hold(const struct volume_terms *volume, const struct volume_terms *claim)
{
    return volume->bytes >= claim->bytes && volume->form == claim->form;
}
