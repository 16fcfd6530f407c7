#include "sim/manifests.h"

#include "base/cron.h"
#include "base/duration.h"
#include "base/timestamp.h"
#include "dialect/core/meta.h"
#include "dialect/kai/names.h"
#include "dialect/kueue/config.h"
#include "dialect/snapshot_header.h"
#include "format/documents.h"
#include "format/json.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>

#define SUBMIT_AT "allot.scheduler/submit-at"
#define DELETE_AT "allot.scheduler/delete-at"
#define RUN_TIME "allot.scheduler/run-time"
#define NOT_SIMULATED "its effect on pods is not simulated"
#define PROVISION_TIME "allot.scheduler/provision-time"

struct loader {
    struct manifests *manifests;
    const char *file, *default_namespace;
    uint32_t line; /* of what is being looked at */
    struct error *err;
    bool in_snapshot;
};

char *manifest_key(const struct kind *kind, const char *namespace, const char *name)
{
    return STR_JOIN(str_or(kind->full_name, kind->name), "/", str_or(namespace, ""), "/", name);
}

static int64_t duration_at(const struct doc *object, const char *key, int64_t fallback)
{
    const char *text = meta_annotation(object, key);
    struct error unused;
    int64_t ms;

    return text && duration_parse(text, &ms, &unused) ? ms : fallback;
}

int64_t manifest_run_ms(const struct doc *object, int64_t fallback)
{
    return duration_at(object, RUN_TIME, fallback);
}

int64_t manifest_provision_ms(const struct doc *storage_class)
{
    return duration_at(storage_class, PROVISION_TIME, 0);
}

static bool read_duration(struct loader *loader, const struct doc *object, const char *key,
                          int64_t *ms)
{
    const struct doc *value = doc_get(doc_at(object, "metadata.annotations"), key);

    if (!value || duration_parse(str_or(doc_scalar(value, ""), ""), ms, loader->err))
        return true;
    loader->line = value->line;
    return error_wrap(loader->err, "annotation %s", key);
}

static bool is_count(const char *key)
{
    static const char *const keys[] = {
        "replicas",    "parallelism", "completions",
        "minReplicas", "maxReplicas", "minAvailable",
        "numOfHosts",  "size",        "terminationGracePeriodSeconds"};

    for (size_t i = 0; key && i < ARRAY_LEN(keys); i++) {
        if (str_equal(key, keys[i]))
            return true;
    }
    return false;
}

/* Checks the counts and run times of a spec, wherever its kind keeps them, down to the
 * pods' specs. */
static bool check_spec(struct loader *loader, const struct doc *spec)
{
    bool of_pod = doc_get(spec, "containers") != NULL;
    int64_t unused;

    DOC_EACH(member, spec) {
        int64_t count = doc_int(member, "", -1);

        if (is_count(member->key) && member->type != DOC_NULL && (count < 0 || count > INT32_MAX)) {
            loader->line = member->line;
            return error_set(
                loader->err, "%s: expected a whole number from 0 to %d, got %s, '%.64s'",
                member->key, INT32_MAX, doc_type_name(member), str_or(doc_scalar(member, ""), ""));
        }
        if (of_pod || str_equal(member->key, "metadata") || str_equal(member->key, "selector") ||
            str_equal(member->key, "rayStartParams"))
            continue;
        if (!read_duration(loader, member, RUN_TIME, &unused) || !check_spec(loader, member))
            return false;
    }
    return true;
}

static bool count_pods(struct loader *loader, const struct manifest *manifest)
{
    const struct workload_kind *row = manifest->kind->workload;
    SCOPED(arena) struct arena arena = {0};
    struct pod_templates templates = {.arena = &arena};
    bool complete = true;
    total pods = loader->manifests->pods + (kind_id(manifest->kind) == KIND_POD);

    if (row)
        row->read_templates(doc_at(manifest->doc, row->spec_path), &templates);
    VEC_EACH(template, &templates.list) {
        bool ends =
            manifest_run_ms(template->template, manifest_run_ms(manifest->doc, NEVER)) != NEVER;

        pods += GREATER(template->parallelism, ends ? template->completions : 0);
        complete &= doc_is(doc_get(template->template, "spec"), DOC_OBJECT);
    }

    size_t template_count = templates.list.count;

    VEC_RELEASE(&templates.list);
    if (!complete)
        return error_set(loader->err, "it lacks a pod template with a spec");
    if (pods > MANIFESTS_MAX_PODS || template_count > MOST_POD_TEMPLATES) {
        return error_set(
            loader->err,
            "it takes the input past the limit of %d pods, or of %d pod templates in one object",
            MANIFESTS_MAX_PODS, MOST_POD_TEMPLATES);
    }
    loader->manifests->pods = (int64_t)pods;
    return true;
}

static bool check_content(struct loader *loader, struct manifest *manifest)
{
    const struct workload_kind *row = manifest->kind->workload;
    const struct doc *doc = manifest->doc;
    struct cron unused_cron;
    int64_t unused_ms;

    if (!read_duration(loader, doc, SUBMIT_AT, &manifest->submit_ms) ||
        !read_duration(loader, doc, DELETE_AT, &manifest->delete_ms) ||
        !read_duration(loader, doc, RUN_TIME, &unused_ms) ||
        !read_duration(loader, doc, PROVISION_TIME, &unused_ms))
        return false;
    if (manifest->delete_ms < manifest->submit_ms)
        return error_set(loader->err, "its %s is before its %s", DELETE_AT, SUBMIT_AT);
    if (kind_id(manifest->kind) == KIND_PRIORITY_CLASS &&
        doc_int(doc, "value", INT64_MIN) == INT64_MIN)
        return error_set(loader->err, "value: expected a whole number");
    if (kind_id(manifest->kind) == KIND_POD && !doc_is(doc_get(doc, "spec"), DOC_OBJECT))
        return error_set(loader->err, "it has no spec");
    if (row && row->schedule_path &&
        !cron_parse(str_or(doc_string(doc, row->schedule_path), ""), &unused_cron, loader->err))
        return error_wrap(loader->err, "%s", row->schedule_path);
    return kind_id(manifest->kind) < KIND_POD || (row && !row->read_templates) ||
           (check_spec(loader, doc_get(doc, "spec")) && count_pods(loader, manifest));
}

/* Looser than the API server, but catches stray spaces and look-alike letters. */
static bool check_name(struct loader *loader, const char *field, const char *name)
{
    enum {
        LONGEST_NAME_BYTES = 253
    };
    size_t length = 0;

    while (isalnum((unsigned char)name[length]) || (name[length] && strchr("-._", name[length])))
        length++;
    return (!name[length] && length <= LONGEST_NAME_BYTES) ||
           error_set(
               loader->err,
               "metadata.%s: expected up to %d ASCII letters, digits, '-' and '.', got '%.64s'",
               field, LONGEST_NAME_BYTES, name);
}

static bool read_identity(struct loader *loader, struct manifest *manifest)
{
    struct manifests *manifests = loader->manifests;
    struct doc *metadata = doc_get(manifest->doc, "metadata");
    const char *prefix = doc_string(metadata, "generateName");

    /* Unquoted, a name such as `y` or `1` is not a string, and the API server refuses it. */
    for (int i = 0; i < 2; i++) {
        const struct doc *value = doc_get(metadata, i ? "namespace" : "name");

        if (value && value->type != DOC_STRING) {
            loader->line = value->line;
            return error_set(loader->err, "metadata.%s is read as %s; put it in quotes", value->key,
                             doc_type_name(value));
        }
    }
    manifest->name = str_or(doc_string(metadata, "name"), NULL);
    if (!manifest->name && !str_empty(prefix))
        manifest->name =
            arena_printf(&manifests->arena, "%s%zu", prefix, manifests->generated_names++);
    if (!manifest->name)
        return error_set(loader->err, "this %s has no metadata.name", manifest->kind->name);
    if (!manifest->kind->cluster_scoped)
        manifest->namespace = str_or(doc_string(metadata, "namespace"), loader->default_namespace);
    doc_put_string(&manifests->arena, metadata, "name", manifest->name);
    doc_put_string(&manifests->arena, metadata, "namespace", manifest->namespace);
    return check_name(loader, "name", manifest->name) &&
           check_name(loader, "namespace", str_or(manifest->namespace, ""));
}

/* Most other kinds have no bearing on scheduling. Of the rest, the user should hear. */
static const char *why_it_matters(struct arena *arena, const char *api_version, const char *kind)
{
    if (str_starts(api_version, "kueue.x-k8s.io/") || str_starts(api_version, "run.ai/"))
        return "this version of allot does not read that kind";
    if (str_equal(kind, "ResourceQuota") || str_equal(kind, "DaemonSet"))
        return NOT_SIMULATED;
    for (size_t id = 0; id < kind_count(); id++) {
        const struct kind *known = kind_at(id);

        if (!known->optional && str_resembles(known->name, kind))
            return arena_printf(arena, "did you mean %s in %s?", known->name,
                                known->api_versions[0]);
    }
    return NULL;
}

static void skip(struct loader *loader, const struct doc *doc, const char *api_version,
                 const char *kind, const char *origin)
{
    struct manifests *manifests = loader->manifests;
    const char *matters = why_it_matters(&manifests->arena, api_version, kind);

    if (matters) {
        findings_add(&manifests->skipped,
                     (struct finding){SEVERITY_WARNING, kind, doc_string(doc, "metadata.namespace"),
                                      str_or(doc_string(doc, "metadata.name"), ""),
                                      arena_printf(&manifests->arena, "it is skipped: %s", matters),
                                      .origin = origin});
    }
}

static bool begin_snapshot(struct loader *loader, const struct doc *header, const char *version)
{
    int64_t taken_ns;

    if (!str_equal(version, SNAPSHOT_VERSION))
        return error_set(loader->err, "this snapshot is of version '%.64s', and allot reads %s",
                         version, SNAPSHOT_VERSION);
    if (loader->manifests->list.count || loader->manifests->taken_ms)
        return error_set(loader->err, "a snapshot must come first, and only once");
    if (!timestamp_parse(doc_string(header, "takenAt"), &taken_ns) || taken_ns < MS_NS)
        return error_set(loader->err, "takenAt: expected a time such as 2026-01-01T00:00:00Z");
    loader->manifests->taken_ms = taken_ns / MS_NS;
    loader->manifests->without_webhook = !doc_bool(header, "webhook", true);
    loader->in_snapshot = true;
    DOC_EACH(plural, doc_get(header, "unread")) {
        findings_add(
            &loader->manifests->skipped,
            (struct finding){SEVERITY_WARNING, SNAPSHOT_KIND, NULL, loader->file,
                             arena_printf(&loader->manifests->arena, "it lacks the cluster's %.64s",
                                          str_or(doc_scalar(plural, ""), ""))});
    }
    return true;
}

/* A change to an object of the snapshot is a merge patch, so it need name only what changes. */
static void merge_with_recorded(struct loader *loader, struct manifest *manifest, const char *key)
{
    struct manifests *manifests = loader->manifests;
    const struct manifest *former = map_get(&manifests->latest_recorded, key);

    if (former) {
        struct doc *base = doc_copy(&manifests->arena, former->doc);

        doc_remove(doc_at(base, "metadata.annotations"), SUBMIT_AT);
        manifest->doc = doc_merge(&manifests->arena, base, manifest->doc);
    }
    manifest->recorded = former || (loader->in_snapshot && doc_at(manifest->doc, "metadata.uid"));
    if (manifest->recorded)
        map_put(&manifests->latest_recorded, arena_strdup(&manifests->arena, key), manifest);
}

static bool is_queue(const struct kind *kind)
{
    size_t id = kind_id(kind);

    return (id >= KIND_QUEUE && id <= KIND_DEPARTMENT) ||
           (id >= KIND_COHORT && id <= KIND_LOCAL_QUEUE);
}

/* A change to a name that the snapshot lacks makes a new object, which may be a slip. */
static void warn_of_slip(struct manifests *manifests, const struct manifest *manifest)
{
    bool hollow = !manifest->delete_ms ||
                  (kind_id(manifest->kind) == KIND_NODE && !doc_get(manifest->doc, "status"));
    const struct manifest *like = NULL;

    for (size_t i = 0; (hollow || is_queue(manifest->kind)) && i < manifests->list.count; i++) {
        const struct manifest *other = manifests->list.items[i];
        bool namesake = is_queue(manifest->kind) && is_queue(other->kind) &&
                        str_equal(other->name, manifest->name);

        if (other->recorded && (namesake || (!like && other->kind == manifest->kind &&
                                             str_resembles(other->name, manifest->name))))
            like = other;
    }
    if (!hollow && !like)
        return;

    const char *hint = like ? arena_printf(&manifests->arena, "; did you mean %s '%s'?",
                                           like->kind->name, like->name)
                            : "";

    findings_add(&manifests->skipped,
                 (struct finding){SEVERITY_WARNING, manifest->kind->name, manifest->namespace,
                                  manifest->name,
                                  arena_printf(&manifests->arena,
                                               "it is not in the snapshot, and so is new%s", hint),
                                  .origin = manifest->origin});
}

static void list_manifest(struct manifests *manifests, struct manifest *manifest)
{
    AUTO_FREE char *key = manifest_key(manifest->kind, manifest->namespace, manifest->name);

    if (!map_get(&manifests->first_by_key, key))
        map_put(&manifests->first_by_key, arena_strdup(&manifests->arena, key), manifest);
    VEC_PUSH(&manifests->list, manifest);
}

static bool add_object(struct loader *loader, struct doc *doc, const char *api_version,
                       const char *kind_name)
{
    struct manifests *manifests = loader->manifests;
    struct manifest *manifest = ARENA_NEW(&manifests->arena, struct manifest, 1);

    *manifest = (struct manifest){
        .kind = kind_find(api_version, kind_name),
        .doc = doc,
        .origin = arena_printf(&manifests->arena, "%s:%u", loader->file, doc->line),
        .delete_ms = NEVER,
    };
    if (str_equal(kind_name, "Configuration") &&
        str_starts(api_version, "config.kueue.x-k8s.io/")) {
        manifests->kueue_config = doc;
        manifests->kueue_config_origin = manifest->origin;
        return true;
    }
    if (str_equal(kind_name, SNAPSHOT_KIND) && str_starts(api_version, SNAPSHOT_GROUP))
        return begin_snapshot(loader, doc, api_version);
    if (!manifest->kind) {
        skip(loader, doc, api_version, kind_name, manifest->origin);
        return true;
    }
    if (!read_identity(loader, manifest))
        return false;

    AUTO_FREE char *key = manifest_key(manifest->kind, manifest->namespace, manifest->name);

    merge_with_recorded(loader, manifest, key);
    if (!check_content(loader, manifest))
        return error_wrap(loader->err, "%s '%s'", kind_name, manifest->name);
    if (manifests->taken_ms && !loader->in_snapshot && !manifest->recorded)
        warn_of_slip(manifests, manifest);
    manifests->have_storage |=
        kind_id(manifest->kind) == KIND_VOLUME || kind_id(manifest->kind) == KIND_STORAGE_CLASS;
    list_manifest(manifests, manifest);
    return true;
}

/* The items of a typed list, such as a PodList, may leave out what it implies. */
static bool add_document(struct loader *loader, struct doc *doc, const char *api_version,
                         const char *kind)
{
    const struct doc *items = doc_is(doc, DOC_ARRAY) ? doc : NULL;

    loader->line = doc->line;
    api_version = str_or(doc_string(doc, "apiVersion"), api_version);
    kind = str_or(doc_string(doc, "kind"), kind);
    if (!items && doc->type != DOC_OBJECT)
        return error_set(loader->err, "expected a Kubernetes object, got %s", doc_type_name(doc));
    if (!items && (str_empty(kind) || !api_version))
        return error_set(loader->err, "this object has no %s", api_version ? "kind" : "apiVersion");
    if (!items && !str_ends(kind, "List"))
        return add_object(loader, doc, api_version, kind);
    if (!items) {
        items = doc_get(doc, "items");
        kind = arena_strndup(&loader->manifests->arena, kind, strlen(kind) - strlen("List"));
        api_version = *kind ? api_version : NULL;
    }
    if (items && items->type != DOC_ARRAY)
        return error_set(loader->err, "items: expected a list, got %s", doc_type_name(items));
    DOC_EACH(item, items) {
        if (!add_document(loader, item, api_version, kind))
            return false;
    }
    return true;
}

static bool load_file(struct manifests *manifests, const char *path, const char *default_namespace,
                      struct error *err)
{
    struct loader loader = {manifests, file_display_name(path), default_namespace, .err = err};
    struct doc *documents = documents_load(&manifests->arena, path, err);

    if (documents && !doc_first(documents)) {
        findings_add(&manifests->skipped, (struct finding){SEVERITY_WARNING, "File", NULL,
                                                           loader.file, "it holds no objects"});
    }
    return documents && (add_document(&loader, documents, NULL, NULL) ||
                         error_wrap(err, "%s:%u", loader.file, loader.line));
}

bool manifests_add_documents(struct manifests *manifests, const struct doc *documents,
                             const char *name, const char *default_namespace, struct error *err)
{
    struct loader loader = {manifests, name, default_namespace, .err = err};

    return add_document(&loader, doc_copy(&manifests->arena, documents), NULL, NULL) ||
           error_wrap(err, "%s", name);
}

void manifests_copy(struct manifests *copy, const struct manifests *manifests)
{
    struct arena *arena = &copy->arena;

    *copy = (struct manifests){
        .have_storage = manifests->have_storage,
        .taken_ms = manifests->taken_ms,
        .without_webhook = manifests->without_webhook,
        .generated_names = manifests->generated_names,
        .pods = manifests->pods,
    };
    copy->kueue_config = doc_copy(arena, manifests->kueue_config);
    copy->kueue_config_origin = arena_strdup(arena, manifests->kueue_config_origin);
    VEC_EACH(entry, &manifests->list) {
        struct manifest *manifest = ARENA_NEW(arena, struct manifest, 1);
        AUTO_FREE char *key = manifest_key((*entry)->kind, (*entry)->namespace, (*entry)->name);

        *manifest = **entry;
        manifest->doc = doc_copy(arena, manifest->doc);
        manifest->namespace = arena_strdup(arena, manifest->namespace);
        manifest->name = arena_strdup(arena, manifest->name);
        manifest->origin = arena_strdup(arena, manifest->origin);
        if (manifest->recorded)
            map_put(&copy->latest_recorded, arena_strdup(arena, key), manifest);
        list_manifest(copy, manifest);
    }
}

static int is_manifest_name(const struct dirent *entry)
{
    const char *ending = strrchr(entry->d_name, '.');

    return entry->d_name[0] != '.' && ending &&
           (strcasecmp(ending, ".yaml") == 0 || strcasecmp(ending, ".yml") == 0 ||
            strcasecmp(ending, ".json") == 0);
}

static bool is_folder(const char *path)
{
    struct stat status;

    return !str_equal(path, "-") && stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool manifests_load(struct manifests *manifests, const char *path, const char *default_namespace,
                    struct error *err)
{
    if (!is_folder(path))
        return load_file(manifests, path, default_namespace, err);

    AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(path, &entries, is_manifest_name, alphasort);
    bool ok =
        count > 0 || error_set(err, "cannot read %s: %s", path,
                               count ? strerror(errno) : "it has no .yaml, .yml or .json file");

    for (int i = 0; i < count; i++) {
        AUTO_FREE char *file =
            str_printf("%s%s%s", path, str_ends(path, "/") ? "" : "/", entries[i]->d_name);

        ok = ok && (is_folder(file) || load_file(manifests, file, default_namespace, err));
        free(entries[i]);
    }
    return ok;
}

static struct manifest *find(const struct manifests *manifests, const struct kind *kind,
                             const char *namespace, const char *name)
{
    AUTO_FREE char *key = manifest_key(kind, namespace, name);

    return map_get(&manifests->first_by_key, key);
}

static void add_settings(struct manifests *manifests)
{
    struct arena *arena = &manifests->arena;
    struct manifest *settings = ARENA_NEW(arena, struct manifest, 1);
    AUTO_FREE char *key =
        manifest_key(kind_at(KIND_SETTINGS), DEFAULT_SYSTEM_NAMESPACE, SETTINGS_NAME);

    *settings = (struct manifest){kind_at(KIND_SETTINGS),         doc_new(arena, DOC_OBJECT, NULL),
                                  DEFAULT_SYSTEM_NAMESPACE,       SETTINGS_NAME,
                                  manifests->kueue_config_origin, .delete_ms = NEVER};
    map_put(&manifests->first_by_key, arena_strdup(arena, key), settings);
    VEC_PUSH(&manifests->list, settings);
    memmove(manifests->list.items + 1, manifests->list.items,
            (manifests->list.count - 1) * sizeof(settings));
    manifests->list.items[0] = settings;
}

/* A Configuration that stands alone is in force from the start, wherever the settings have none. */
static void embed_kueue_config(struct manifests *manifests)
{
    struct arena *arena = &manifests->arena;
    SCOPED(text) struct text text = {0};

    json_write(&text, manifests->kueue_config);
    add_settings(manifests);
    VEC_EACH(entry, &manifests->list) {
        struct manifest *manifest = *entry;

        if (kind_id(manifest->kind) == KIND_SETTINGS && str_equal(manifest->name, SETTINGS_NAME) &&
            !doc_get(doc_get(manifest->doc, "data"), KUEUE_CONFIG_KEY))
            doc_put_string(arena, doc_put_object(arena, manifest->doc, "data"), KUEUE_CONFIG_KEY,
                           arena_strdup(arena, text.bytes));
    }
}

/* An owner whose pods cannot be derived serves only to describe those that are given with it. A
 * part that pods name owns none. */
static void drop_barren_owners(struct manifests *manifests)
{
    uint32_t kept = 0;

    VEC_EACH(entry, &manifests->list) {
        const struct manifest *manifest = *entry;
        const struct workload_kind *row = manifest->kind->workload;

        if (!row || row->read_templates || manifest->has_children || manifest->owner ||
            manifest->recorded || str_equal(manifest->kind->name, "PodGang"))
            manifests->list.items[kept++] = *entry;
        else
            findings_add(&manifests->skipped,
                         (struct finding){SEVERITY_WARNING, manifest->kind->name,
                                          manifest->namespace, manifest->name,
                                          "it is skipped: " NOT_SIMULATED,
                                          .origin = manifest->origin});
    }
    manifests->list.count = kept;
}

void manifests_link(struct manifests *manifests)
{
    if (manifests->kueue_config)
        embed_kueue_config(manifests);
    VEC_EACH(entry, &manifests->list) {
        struct manifest *manifest = *entry;
        const struct doc *reference = meta_owner_reference(manifest->doc);
        const struct kind *kind =
            kind_find(doc_string(reference, "apiVersion"), doc_string(reference, "kind"));

        if (!kind || kind_id(kind) < KIND_POD)
            continue;
        manifest->owner =
            find(manifests, kind, manifest->namespace, str_or(doc_string(reference, "name"), ""));
        if (!manifest->owner)
            doc_remove(doc_get(manifest->doc, "metadata"), "ownerReferences");
        else if (kind_id(manifest->kind) >= KIND_POD)
            manifest->owner->has_children = true;
    }
    VEC_EACH(entry, &manifests->list) {
        struct manifest *manifest = *entry;

        manifest->has_children =
            find(manifests, manifest->kind, manifest->namespace, manifest->name)->has_children;
    }
    drop_barren_owners(manifests);
}

const char *manifests_origin(const struct manifests *manifests, const char *kind,
                             const char *namespace, const char *name)
{
    for (size_t id = 0; id < kind_count(); id++) {
        const struct manifest *manifest = str_equal(kind_at(id)->name, kind)
                                              ? find(manifests, kind_at(id), namespace, name)
                                              : NULL;

        if (!manifest)
            continue;

        /* What is wrong with an object of a snapshot most likely came with its change. */
        AUTO_FREE char *key = manifest_key(manifest->kind, namespace, name);
        const struct manifest *changed = map_get(&manifests->latest_recorded, key);

        return (changed ? changed : manifest)->origin;
    }
    return NULL;
}

void manifests_release(struct manifests *manifests)
{
    VEC_RELEASE(&manifests->list);
    map_release(&manifests->first_by_key);
    map_release(&manifests->latest_recorded);
    findings_release(&manifests->skipped);
    arena_release(&manifests->arena);
}
