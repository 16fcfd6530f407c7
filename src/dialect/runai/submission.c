#include "base/duration.h"
#include "dialect/core/writes.h"
#include "dialect/kai/names.h"
#include "dialect/kinds/table.h"
#include "dialect/kueue/names.h"
#include "dialect/runai/draft.h"
#include "dialect/runai/shell_words.h"

enum {
    MOST_PODS = 10000,
    LONGEST_RECORD_BYTES = 4096
};

void draft_set_meta(struct draft *draft, struct doc *object, const char *section, const char *key,
                    const char *value)
{
    struct arena *arena = draft->arena;

    if (value)
        doc_put_string(arena,
                       doc_put_object(arena, doc_put_object(arena, object, "metadata"), section),
                       key, value);
}

struct doc *draft_add_object(struct draft *draft, const char *api_version, const char *kind,
                             const char *name)
{
    struct doc *object = doc_put_object(draft->arena, draft->set->objects, NULL);

    /* First, where a person who reads the manifest looks for them. */
    doc_put_string(draft->arena, object, "apiVersion", api_version);
    doc_put_string(draft->arena, object, "kind", kind);
    write_header(draft->arena, object,
                 &(struct reference){.namespace = draft->wish->namespace, .name = name});
    draft_set_meta(draft, object, "labels", SUBMITTED_LABEL, draft->wish->name);
    return object;
}

struct doc *draft_add_named(struct draft *draft, struct doc *parent, const char *list,
                            const char *name)
{
    struct doc *entry =
        doc_put_object(draft->arena, doc_ensure_array(draft->arena, parent, list), NULL);

    doc_put_string(draft->arena, entry, "name", name);
    return entry;
}

bool draft_read_count(const char *flag, const char *text, int64_t least, int64_t most,
                      int64_t *number, struct error *err)
{
    return !text || (str_to_int64(text, number) && *number >= least && *number <= most) ||
           error_set(err, "%s: expected a whole number from %lld to %lld, got '%.64s'", flag,
                     (long long)least, (long long)most, text);
}

static bool check_label_value(const char *what, const char *value, struct error *err)
{
    return !value || meta_is_label_value(value) ||
           error_set(err, "%s: expected up to 63 letters, digits, '-', '_' and '.', got '%.64s'",
                     what, value);
}

static bool check_flags_agree(const struct submission *wish, struct error *err)
{
    const struct {
        const char *one, *other;
        bool both;
    } clashes[] = {
        {"--inference", "--interactive", wish->inference && wish->interactive},
        {"--inference", "--preemptible", wish->inference && wish->preemptible},
        {"--inference", "a notebook", wish->inference && wish->notebook},
        {"--inference", "--workers", wish->inference && wish->workers},
        {"--inference", "--parallelism", wish->inference && wish->parallelism},
        {"--inference", "--completions", wish->inference && wish->completions},
        {"--inference", "--backoff-limit", wish->inference && wish->backoff_limit},
        {"--inference", "--ttl-after-finish", wish->inference && wish->ttl},
        {"--inference", "--time-limit", wish->inference && wish->time_limit},
        {"--workers", "--parallelism", wish->workers && wish->parallelism},
        {"--workers", "--completions", wish->workers && wish->completions},
        {"a notebook", "--workers", wish->notebook && wish->workers},
        {"a notebook", "--parallelism", wish->notebook && wish->parallelism},
        {"--gpu-memory", "--gpu-portion-request", wish->gpu_memory && wish->gpu_portion},
    };

    for (size_t i = 0; i < ARRAY_LEN(clashes); i++) {
        if (clashes[i].both)
            return error_set(err, "%s does not go with %s", clashes[i].one, clashes[i].other);
    }
    return !wish->replicas || wish->inference ||
           error_set(err, "--replicas is for --inference; did you mean --workers?");
}

static bool check_names(const struct submission *wish, struct error *err)
{
    if (!meta_is_label(wish->name, LOWER_CASE_AND_DIGITS, "-"))
        return error_set(err,
                         "a job's name has up to 63 lower-case letters, digits and '-', with no "
                         "'-' at either end; got '%.80s'",
                         wish->name);
    return check_label_value("--project", wish->queue, err) &&
           check_label_value("--node-type", wish->node_type, err) &&
           check_label_value("--priority", wish->priority, err);
}

static const char *class_of(const struct submission *wish)
{
    if (wish->priority && wish->destination != TO_LOCAL_QUEUE)
        return wish->priority;
    if (wish->interactive || wish->notebook)
        return wish->preemptible ? "build-preemptible" : "build";
    return wish->inference ? "inference" : "train";
}

/* The values of -e may be secrets, and more people can read an annotation than a terminal. */
static const char *record_command(struct arena *arena, const struct submission *wish)
{
    SCOPED(text) struct text line = {0};

    for (size_t i = 0; i < wish->typed.count && line.length < LONGEST_RECORD_BYTES; i++) {
        const char *word = wish->typed.items[i];

        for (size_t j = 0; j < wish->environment.count; j++) {
            const char *entry = wish->environment.items[j];

            if (strchr(entry, '=') && str_ends(word, entry))
                word = arena_printf(arena, "%.*s=...",
                                    (int)(strlen(word) - strlen(strchr(entry, '='))), word);
        }
        text_add(&line, i ? " " : "");
        shell_add_word(&line, word);
    }
    text_truncate(&line, LONGEST_RECORD_BYTES);
    return str_or(arena_strdup(arena, text_string(&line)), NULL);
}

static void write_identity(struct draft *draft)
{
    static const char *const queue_labels[] = {
        [TO_PROJECT] = "project", [TO_QUEUE] = QUEUE_LABEL, [TO_LOCAL_QUEUE] = KUEUE_QUEUE};
    const struct submission *wish = draft->wish;
    bool by_kueue = wish->destination == TO_LOCAL_QUEUE;
    struct doc *bearers[] = {draft->owner, draft->template};

    for (size_t i = 0; i < ARRAY_LEN(bearers); i++) {
        draft_set_meta(draft, bearers[i], "labels", SUBMITTED_LABEL, wish->name);
        draft_set_meta(draft, bearers[i], "labels", "priorityClassName", class_of(wish));
        draft_set_meta(draft, bearers[i], "annotations", USER_ANNOTATION, wish->user);
        /* A Job is admitted whole, and a Deployment pod by pod. */
        if (by_kueue && bearers[i] == draft->template && !wish->inference)
            continue;
        draft_set_meta(draft, bearers[i], "labels", queue_labels[wish->destination], wish->queue);
        if (by_kueue)
            draft_set_meta(draft, bearers[i], "labels", KUEUE_PRIORITY_CLASS, wish->priority);
    }
    draft_set_meta(draft, draft->owner, "annotations", COMMAND_LINE_ANNOTATION,
                   record_command(draft->arena, wish));
}

static bool read_seconds(const char *flag, const char *text, int64_t least, int64_t *seconds,
                         struct error *err)
{
    int64_t ms;

    if (!duration_parse(text, &ms, err))
        return error_wrap(err, "%s", flag);
    *seconds = (ms + SECOND_MS - 1) / SECOND_MS;
    return (*seconds >= least && *seconds <= INT32_MAX) ||
           error_set(err, "%s: expected from %llds to 68 years, got '%.64s'", flag,
                     (long long)least, text);
}

static bool write_time_limit(struct draft *draft, struct error *err)
{
    const struct submission *wish = draft->wish;
    int64_t seconds;

    if (!wish->time_limit)
        return true;
    if (!read_seconds("--time-limit", wish->time_limit, 1, &seconds, err))
        return false;
    if (wish->destination == TO_LOCAL_QUEUE)
        draft_set_meta(draft, draft->owner, "labels", KUEUE_MAX_EXEC_TIME,
                       arena_printf(draft->arena, "%lld", (long long)seconds));
    else
        draft_set_meta(draft, draft->owner, "annotations", TIME_LIMIT_ANNOTATION, wish->time_limit);
    return true;
}

static bool write_gang(struct draft *draft, struct doc *spec, int64_t retries, struct error *err)
{
    struct arena *arena = draft->arena;
    const struct submission *wish = draft->wish;

    if (!draft_read_count("--workers", wish->workers, 1, MOST_PODS, &draft->pods, err))
        return false;

    const char *last_host = arena_printf(arena, "%s-%lld", wish->name, (long long)draft->pods - 1);

    if (strlen(last_host) > LONGEST_LABEL_BYTES)
        return error_set(err, "the name is too long: the worker '%s' would pass 63 characters",
                         last_host);
    doc_put_string(arena, spec, "completionMode", "Indexed");
    doc_put_int(arena, spec, "completions", draft->pods);
    /* Counted for the whole Job, one crash of 8 workers would spend 8 retries, and after one
     * preemption its controller would wait 10 minutes to replace them: it doubles 10 s for each. */
    doc_put_int(arena, spec, "backoffLimitPerIndex", retries);
    doc_put_int(arena, spec, "maxFailedIndexes", 0);
    if (wish->destination != TO_LOCAL_QUEUE)
        draft_set_meta(draft, draft->owner, "annotations", "kai.scheduler/batch-min-member",
                       arena_printf(arena, "%lld", (long long)draft->pods));
    return true;
}

static bool write_job(struct draft *draft, struct doc *spec, struct error *err)
{
    struct arena *arena = draft->arena;
    const struct submission *wish = draft->wish;
    int64_t completions = 0, retries = JOB_DEFAULT_RETRIES, ttl_seconds = 0;

    if (!draft_read_count("--parallelism", wish->parallelism, 1, MOST_PODS, &draft->pods, err) ||
        !draft_read_count("--completions", wish->completions, 1, INT32_MAX, &completions, err) ||
        !draft_read_count("--backoff-limit", wish->backoff_limit, 0, INT32_MAX, &retries, err) ||
        (wish->ttl && !read_seconds("--ttl-after-finish", wish->ttl, 0, &ttl_seconds, err)) ||
        (wish->workers && !write_gang(draft, spec, retries, err)))
        return false;
    doc_put_int(arena, spec, "parallelism", draft->pods);
    if (wish->completions)
        doc_put_int(arena, spec, "completions", completions);
    doc_put_int(arena, spec, "backoffLimit",
                wish->workers ? LESSER(retries * draft->pods, INT32_MAX) : retries);
    if (wish->ttl)
        doc_put_int(arena, spec, "ttlSecondsAfterFinished", ttl_seconds);
    /* The webhook would do these two, but there may be none. */
    write_retry_rule(arena, spec);
    if (wish->destination == TO_LOCAL_QUEUE)
        doc_put_bool(arena, spec, "suspend", true);
    doc_put_string(arena, draft->pod_spec, "restartPolicy", "Never");
    return write_time_limit(draft, err);
}

static bool write_deployment(struct draft *draft, struct doc *spec, struct error *err)
{
    struct arena *arena = draft->arena;

    if (!draft_read_count("--replicas", draft->wish->replicas, 1, MOST_PODS, &draft->pods, err))
        return false;
    doc_put_int(arena, spec, "replicas", draft->pods);
    doc_put_string(arena,
                   doc_put_object(arena, doc_put_object(arena, spec, "selector"), "matchLabels"),
                   SUBMITTED_LABEL, draft->wish->name);
    if (draft->wish->destination == TO_LOCAL_QUEUE) {
        draft_set_meta(draft, draft->template, "labels", KUEUE_MANAGED, "true");
        draft_set_meta(draft, draft->template, "annotations", KUEUE_SUSPENDING_PARENT,
                       "deployment");
        draft_add_named(draft, draft->pod_spec, "schedulingGates", KUEUE_GATE);
    }
    return true;
}

static void write_pod_settings(struct draft *draft)
{
    struct arena *arena = draft->arena;
    const struct submission *wish = draft->wish;
    struct doc *spec = draft->pod_spec;

    if (wish->node_type)
        doc_put_string(arena, doc_put_object(arena, spec, "nodeSelector"), "run.ai/type",
                       wish->node_type);
    if (wish->host_ipc)
        doc_put_bool(arena, spec, "hostIPC", true);
    if (wish->runs_as_user) {
        struct doc *context = doc_put_object(arena, spec, "securityContext");

        doc_put_int(arena, context, "runAsUser", wish->user_id);
        doc_put_int(arena, context, "runAsGroup", wish->group_id);
        doc_put_int(arena, context, "fsGroup", wish->group_id);
        /* Or each start would change the group of every file of a shared data set. */
        doc_put_string(arena, context, "fsGroupChangePolicy", "OnRootMismatch");
    }
}

bool submission_write(struct arena *arena, const struct submission *submission,
                      struct manifest_set *set, struct error *err)
{
    struct draft draft = {arena, submission, set, .pods = 1};
    bool serves = submission->inference;

    *set = (struct manifest_set){.objects = doc_new(arena, DOC_ARRAY, NULL)};
    if (!check_names(submission, err) || !check_flags_agree(submission, err))
        return false;
    draft.owner = draft_add_object(&draft, serves ? "apps/v1" : "batch/v1",
                                   serves ? "Deployment" : "Job", submission->name);
    draft.template = doc_new(arena, DOC_OBJECT, NULL);
    write_identity(&draft);
    draft.pod_spec = doc_put_object(arena, draft.template, "spec");
    doc_put_string(arena, draft.pod_spec, "schedulerName",
                   str_or(submission->scheduler_name, "allot"));
    draft.container = draft_add_named(&draft, draft.pod_spec, "containers", "main");
    write_pod_settings(&draft);

    struct doc *spec = doc_put_object(arena, draft.owner, "spec");

    if (!(serves ? write_deployment(&draft, spec, err) : write_job(&draft, spec, err)))
        return false;
    doc_set(spec, "template", draft.template);
    return draft_write_resources(&draft, err) && draft_write_network(&draft, err) &&
           draft_write_process(&draft, err) && draft_write_mounts(&draft, err);
}
