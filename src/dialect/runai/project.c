#include "dialect/runai/project.h"

#include "base/text.h"
#include "dialect/core/meta.h"
#include "dialect/core/writes.h"
#include "dialect/kai/names.h"
#include "dialect/queue_spaces.h"
#include "dialect/units.h"
#include "engine/policy.h"

#define NO_METRICS "allot does not measure how busy a GPU is"

enum {
    LONGEST_NAMESPACE = 63,
    LONGEST_LIMIT_DAYS = 36500
};

/* A Department has all but the first. */
static const struct field project_fields[] = {
    {"department", FIELD_STRING},
    {"deservedGpus"},
    {"maxAllowedGpus"},
    {"overQuotaWeight"},
    {"interactiveJobTimeLimitSecs", FIELD_INTEGER},
    {"trainJobTimeLimitSecs", FIELD_INTEGER},
    {"trainingJobTimeLimitSecs", FIELD_INTEGER},
    {"nodeAffinityTrain", FIELD_LIST},
    {"nodeAffinityInteractive", FIELD_LIST},
    {"nodeAffinityType", FIELD_STRING,
     "it names no node type, so it constrains nothing; list types in nodeAffinityTrain or "
     "nodeAffinityInteractive"},
    {"interactiveJobMaxIdleDurationSecs", FIELD_ANY, NO_METRICS},
    {"interactivePreemptibleJobMaxIdleDurationSecs", FIELD_ANY, NO_METRICS},
    {"trainingJobMaxIdleDurationSecs", FIELD_ANY, NO_METRICS},
    {0},
};

static const struct {
    const char *path;
    enum work_class work_class;
} time_limits[] = {{"spec.trainJobTimeLimitSecs", WORK_TRAINING},
                   {"spec.trainingJobTimeLimitSecs", WORK_TRAINING},
                   {"spec.interactiveJobTimeLimitSecs", WORK_INTERACTIVE}};

static const char *const node_type_paths[] = {[WORK_TRAINING] = "spec.nodeAffinityTrain",
                                              [WORK_INTERACTIVE] = "spec.nodeAffinityInteractive"};

static bool is_sound_limit(int64_t seconds)
{
    return seconds >= 0 && seconds <= LONGEST_LIMIT_DAYS * DAY_MS / SECOND_MS;
}

int64_t project_time_limit_ms(const struct doc *project, enum work_class work_class)
{
    int64_t least = 0;

    for (size_t i = 0; i < ARRAY_LEN(time_limits); i++) {
        int64_t seconds = doc_int(project, time_limits[i].path, 0);

        if (time_limits[i].work_class == work_class && seconds && is_sound_limit(seconds))
            least = least ? LESSER(least, seconds) : seconds;
    }
    return least * SECOND_MS;
}

const struct doc *project_node_types(const struct doc *project, enum work_class work_class)
{
    const struct doc *list = work_class < ARRAY_LEN(node_type_paths)
                                 ? doc_at(project, node_type_paths[work_class])
                                 : NULL;

    return doc_is(list, DOC_ARRAY) && doc_first(list) ? list : NULL;
}

static void check_terms(const struct doc *project, struct remarks *remarks)
{
    for (size_t i = 0; i < ARRAY_LEN(time_limits); i++) {
        if (!is_sound_limit(doc_int(project, time_limits[i].path, 0))) {
            remark(remarks, SEVERITY_ERROR,
                   "%s: expected 0 (no limit) or the seconds of at most %d days, got %.64s",
                   time_limits[i].path, LONGEST_LIMIT_DAYS,
                   doc_scalar(project, time_limits[i].path));
        }
    }
    for (size_t i = 0; i < ARRAY_LEN(node_type_paths); i++) {
        DOC_EACH(type, project_node_types(project, i)) {
            if (!doc_scalar(type, ""))
                remark(remarks, SEVERITY_ERROR, "%s: expected the names of node types, got %s",
                       node_type_paths[i], doc_type_name(type));
        }
    }
}

static void read_gpus(struct queue_reading *reading, const struct doc *spec, const char *key,
                      int64_t *gpus)
{
    const struct doc *value = doc_get(spec, key);
    struct error err;

    if (value && !queue_read_amount(value, METER_GPU, true, gpus, &err))
        remark(&reading->remarks, SEVERITY_ERROR, "spec.%s: %s", key, err.message);
}

static int64_t weight_of(struct queue_reading *reading, const struct doc *spec, int64_t deserved)
{
    static const char *const words[] = {"None", "Low", "Medium", "High"};
    const struct doc *value = doc_get(spec, "overQuotaWeight");
    total by_quota = deserved == AMOUNT_UNLIMITED ? 0 : (total)deserved * WEIGHT_UNIT / GPU_UNIT;
    int64_t weight = (int64_t)GREATER((total)WEIGHT_UNIT, LESSER(by_quota, (total)WEIGHT_MAX));
    struct error err;

    for (size_t i = 0; doc_is(value, DOC_STRING) && i < ARRAY_LEN(words); i++) {
        if (strcasecmp(value->text, words[i]) == 0)
            return (int64_t)i * WEIGHT_UNIT;
    }
    if (value && !queue_read_weight(value, &weight, &err)) {
        remark(&reading->remarks, SEVERITY_ERROR,
               "spec.overQuotaWeight: %s; None, Low, Medium and High stand for 0 to 3",
               err.message);
    }
    return weight;
}

static struct queue_reading read_either(const struct doc *object, const struct field *fields)
{
    const struct doc *spec = doc_get(object, "spec");
    struct queue_reading reading = {.spec = {.priority = QUEUE_DEFAULT_PRIORITY,
                                             .age = meta_age(object),
                                             .preempt_min_runtime_ms = INHERITED,
                                             .reclaim_min_runtime_ms = INHERITED,
                                             .parent_space = SPACE_DEPARTMENT}};
    struct allowance gpus = {.limit = AMOUNT_UNLIMITED};

    remarks_check_fields(&reading.remarks, spec, "spec", fields);
    read_gpus(&reading, spec, "deservedGpus", &gpus.quota);
    read_gpus(&reading, spec, "maxAllowedGpus", &gpus.limit);
    gpus.weight = weight_of(&reading, spec, gpus.quota);
    METER_EACH(meter) {
        reading.spec.allowances[meter] =
            meter == METER_GPU ? gpus : (struct allowance){0, AMOUNT_UNLIMITED, gpus.weight, true};
    }
    check_terms(object, &reading.remarks);
    queue_finish_reading(&reading, object);
    return reading;
}

struct queue_reading project_read(const struct doc *project, bool default_exists)
{
    struct queue_reading reading = read_either(project, project_fields);
    const char *department = str_or(doc_string(project, "spec.department"), DEFAULT_DEPARTMENT);

    if (default_exists || !str_equal(department, DEFAULT_DEPARTMENT))
        reading.parent = department;
    return reading;
}

struct queue_reading department_read(const struct doc *department)
{
    return read_either(department, project_fields + 1);
}

void project_put_terms(struct arena *arena, struct doc *status, const struct doc *project)
{
    for (size_t i = 0; i < ARRAY_LEN(node_type_paths); i++) {
        int64_t limit_ms = project_time_limit_ms(project, i);
        SCOPED(text) struct text words = {0};

        if (!limit_ms)
            continue;
        duration_add(&words, limit_ms);
        doc_put_string(arena, doc_put_object(arena, status, "timeLimits"), work_class_name(i),
                       arena_strdup(arena, words.bytes));
    }
}

const char *project_of_namespace(const char *name, const struct pairs *labels)
{
    const char *labelled = str_or(pairs_get(labels, OLD_QUEUE_LABEL), NULL);

    if (labelled || !str_empty(pairs_get(labels, QUEUE_LABEL)))
        return labelled;
    return str_starts(name, PROJECT_NAMESPACE_PREFIX) ? name + strlen(PROJECT_NAMESPACE_PREFIX)
                                                      : NULL;
}

bool project_namespace_name(struct arena *arena, const char *project, const char **name,
                            struct error *err)
{
    *name = arena_printf(arena, PROJECT_NAMESPACE_PREFIX "%s", project);
    if (strlen(*name) > LONGEST_NAMESPACE)
        return error_set(err, "'%s' is longer than the %d characters of a namespace's name", *name,
                         LONGEST_NAMESPACE);
    return !strchr(*name, '.') ||
           error_set(err, "'%s' has a dot, which a namespace's name may not", *name);
}

struct doc *project_namespace_manifest(struct arena *arena, const char *project, const char *name)
{
    struct doc *object = doc_new(arena, DOC_OBJECT, NULL);
    struct doc *metadata =
        write_header(arena, object, &(struct reference){"v1", "Namespace", .name = name});

    doc_put_string(arena, doc_put_object(arena, metadata, "labels"), OLD_QUEUE_LABEL, project);
    return object;
}
