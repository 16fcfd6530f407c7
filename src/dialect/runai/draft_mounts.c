/* The volumes of a submission, and the claims that are made for it. */
#include "base/text.h"
#include "dialect/runai/draft.h"

enum {
    MOST_FIELDS = 5
};

struct fields {
    const char *items[MOST_FIELDS];
    size_t count; /* less any last "ro" or "rw" */
    bool read_only;
};

static struct fields split_fields(struct arena *arena, const char *text, const char *separator)
{
    struct fields fields = {0};
    char *rest = arena_strdup(arena, text);

    while (rest && fields.count < MOST_FIELDS)
        fields.items[fields.count++] = strsep(&rest, separator);
    fields.read_only = str_equal(fields.items[fields.count - 1], "ro");
    fields.count -= fields.read_only || str_equal(fields.items[fields.count - 1], "rw");
    return fields;
}

/* Returns its source, of that type. */
static struct doc *add_volume(struct draft *draft, const char *type, const char **name)
{
    *name =
        arena_printf(draft->arena, "volume-%zu", doc_count(doc_get(draft->pod_spec, "volumes")));
    return doc_put_object(draft->arena, draft_add_named(draft, draft->pod_spec, "volumes", *name),
                          type);
}

static bool mount(struct draft *draft, const char *volume, const char *path, bool read_only,
                  struct error *err)
{
    if (path[0] != '/')
        return error_set(err, "the path in the container must start with '/', got '%.64s'", path);
    if (doc_find(doc_get(draft->container, "volumeMounts"), "mountPath", path))
        return error_set(err, "something else is mounted at '%.64s'", path);

    struct doc *entry = draft_add_named(draft, draft->container, "volumeMounts", volume);

    doc_put_string(draft->arena, entry, "mountPath", path);
    if (read_only)
        doc_put_bool(draft->arena, entry, "readOnly", true);
    return true;
}

static bool mount_host_path(struct draft *draft, const char *text, struct error *err)
{
    struct fields fields = split_fields(draft->arena, text, ":");
    const char *volume;

    if (fields.count != 2 || fields.items[0][0] != '/')
        return error_set(err, "expected /HOST/PATH:/PATH[:ro], got '%.64s'", text);
    doc_put_string(draft->arena, add_volume(draft, "hostPath", &volume), "path", fields.items[0]);
    return mount(draft, volume, fields.items[1], fields.read_only, err);
}

static bool is_object_name(const char *name)
{
    return !name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-.")] && strlen(name) <= 253;
}

static bool mount_claim(struct draft *draft, const char *claim, const char *path, bool read_only,
                        struct error *err)
{
    /* A kubelet cannot mount one claim as two volumes. */
    const char *volume = doc_string(
        doc_find(doc_get(draft->pod_spec, "volumes"), "persistentVolumeClaim.claimName", claim),
        "name");

    if (!*claim || !is_object_name(claim))
        return error_set(err, "'%.64s' is not the name of a claim", claim);
    if (!volume)
        doc_put_string(draft->arena, add_volume(draft, "persistentVolumeClaim", &volume),
                       "claimName", claim);
    return mount(draft, volume, path, read_only, err);
}

static bool mount_new_claim(struct draft *draft, const struct fields *fields, struct error *err)
{
    struct arena *arena = draft->arena;
    const char *class_name = fields->items[0], *size = fields->items[1],
               *name =
                   arena_printf(arena, "%s-%zu-%s", draft->wish->name,
                                doc_count(doc_get(draft->pod_spec, "volumes")), draft->wish->salt);
    total nanos;

    if (!is_object_name(class_name))
        return error_set(err, "'%.64s' is not the name of a storage class", class_name);
    if (!draft_read_size("a new claim", size, &nanos, err))
        return false;

    struct doc *spec =
        doc_put_object(arena, draft_add_object(draft, "v1", "PersistentVolumeClaim", name), "spec");

    doc_put_string(arena, spec, "storageClassName", str_or(class_name, NULL));
    doc_put_string(arena, doc_put_array(arena, spec, "accessModes"), NULL,
                   draft->pods > 1 ? "ReadWriteMany" : "ReadWriteOnce");
    doc_put_string(arena,
                   doc_put_object(arena, doc_put_object(arena, spec, "resources"), "requests"),
                   "storage", size);
    return mount_claim(draft, name, fields->items[2], fields->read_only, err);
}

static bool mount_any_claim(struct draft *draft, const char *text, struct error *err)
{
    struct fields fields = split_fields(draft->arena, text, ":");

    if (fields.count == 2)
        return mount_claim(draft, fields.items[0], fields.items[1], fields.read_only, err);
    if (fields.count == 3 && fields.items[1][0] != '/')
        return mount_new_claim(draft, &fields, err);
    return error_set(err, "expected CLAIM:/PATH[:ro] or [CLASS]:SIZE:/PATH[:ro], got '%.64s'",
                     text);
}

static bool mount_existing_claim(struct draft *draft, const char *text, struct error *err)
{
    struct fields fields = split_fields(draft->arena, text, ",");
    size_t claim_at = str_starts(fields.items[0], "path=");

    if (fields.count != 2 || !str_starts(fields.items[claim_at], "claimname=") ||
        !str_starts(fields.items[1 - claim_at], "path="))
        return error_set(err, "expected claimname=CLAIM,path=/PATH[,ro], got '%.64s'", text);
    return mount_claim(draft, fields.items[claim_at] + strlen("claimname="),
                       fields.items[1 - claim_at] + strlen("path="), fields.read_only, err);
}

bool draft_write_mounts(struct draft *draft, struct error *err)
{
    const struct submission *wish = draft->wish;
    const struct {
        const char *flag;
        const struct strings *values;
        bool (*mount)(struct draft *draft, const char *text, struct error *err);
    } flags[] = {{"--volume", &wish->host_paths, mount_host_path},
                 {"--pvc", &wish->claims, mount_any_claim},
                 {"--existing-pvc", &wish->existing_claims, mount_existing_claim}};
    const char *volume;

    for (size_t i = 0; i < ARRAY_LEN(flags); i++) {
        for (size_t j = 0; j < flags[i].values->count; j++) {
            if (!flags[i].mount(draft, flags[i].values->items[j], err))
                return error_wrap(err, "%s", flags[i].flag);
        }
    }
    if (!wish->large_shm)
        return true;
    doc_put_string(draft->arena, add_volume(draft, "emptyDir", &volume), "medium", "Memory");
    return mount(draft, volume, "/dev/shm", false, err) || error_wrap(err, "--large-shm");
}
