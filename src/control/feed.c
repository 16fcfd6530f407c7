#include "control/feed.h"

#include "base/duration.h"
#include "control/log.h"
#include "control/send.h"
#include "dialect/kai/names.h"

#include <poll.h>

/* An API server that has just started refuses everything for a moment. */
#define LONGEST_PASSING_REFUSAL_MS MINUTE_MS

struct stream {
    const struct kind *kind; /* NULL for the CRDs, which only tell when to look for absent kinds */
    bool loaded, listing, absent;
    bool was_served;          /* by any list so far */
    size_t version;           /* which of the kind's is served */
    char *problem;            /* the last that was logged, or NULL */
    int64_t failing_since_ms; /* while there is a problem */
};

struct feed {
    struct kube *kube;
    struct shards *shards;
    struct stream *streams, definitions;
    const char *system_namespace;
    bool once, following_all;
    uint64_t awaited_relist; /* until it begins, all news is stale; or 0 */
};

static void follow(struct feed *feed, struct stream *stream)
{
    const struct kind *kind = stream->kind;
    bool settings = kind_id(kind) == KIND_SETTINGS;
    SCOPED(arena) struct arena arena = {0};
    struct kube_source source = {.field_selector = settings ? "metadata.name=" SETTINGS_NAME : NULL,
                                 .metadata_only = kind->metadata_only,
                                 .list_only = feed->once,
                                 .tag = stream,
                                 .tells_recovery = true};

    for (size_t i = 0; i < ARRAY_LEN(kind->api_versions) && kind->api_versions[i]; i++) {
        SCOPED(text) struct text path = {0};

        path_add_collection(&path, kind->api_versions[i], settings ? feed->system_namespace : NULL,
                            kind->plural);
        source.paths[i] = arena_strdup(&arena, path.bytes);
    }
    kube_follow(feed->kube, &source);
}

struct feed *feed_new(struct kube *kube, struct shards *shards, const char *system_namespace,
                      bool once)
{
    struct feed *feed = NEW(struct feed);

    *feed = (struct feed){kube, shards, xcalloc(kind_count(), sizeof(struct stream)),
                          .system_namespace = system_namespace, .once = once};
    for (size_t id = 0; id < kind_count(); id++)
        feed->streams[id].kind = kind_at(id);
    /* These two say how many reconcilers there are for the rest. */
    follow(feed, &feed->streams[KIND_SETTINGS]);
    follow(feed, &feed->streams[KIND_SHARD]);
    if (!once) {
        kube_follow(kube, &(struct kube_source){
                              .paths = {"/apis/apiextensions.k8s.io/v1/customresourcedefinitions"},
                              .metadata_only = true,
                              .tag = &feed->definitions});
    }
    return feed;
}

void feed_free(struct feed *feed)
{
    if (!feed)
        return;
    for (size_t id = 0; id < kind_count(); id++)
        free(feed->streams[id].problem);
    free(feed->definitions.problem);
    free(feed->streams);
    free(feed);
}

static bool is_dispensable(const struct stream *stream, const struct kube_message *failure)
{
    return failure->status == 403 && stream->kind && kind_is_dispensable(stream->kind);
}

static void note_failure(struct stream *stream, const struct kube_message *message)
{
    if (!stream->problem)
        stream->failing_since_ms = steady_clock_ms();
    /* Deciding without a kind that it could read before would take its objects for deleted. */
    stream->loaded |= is_dispensable(stream, message) &&
                      (!stream->was_served ||
                       steady_clock_ms() - stream->failing_since_ms >= LONGEST_PASSING_REFUSAL_MS);
    if (str_equal(stream->problem, message->problem))
        return;
    xstrset(&stream->problem, message->problem);
    log_warning("cannot follow %s, and will try again: %s",
                stream->kind ? stream->kind->plural : "customresourcedefinitions",
                message->problem);
}

static void end_list(struct feed *feed, struct stream *stream, const struct kube_message *end)
{
    bool served = end->status != 404;

    shards_list_end(feed->shards, stream->kind, served, end->version);
    if (stream->problem || (served && stream->absent))
        log_info("now following %s", stream->kind->plural);
    free(STEAL(stream->problem));
    stream->absent = !served;
    stream->was_served |= served;
    stream->loaded = true;
    stream->listing = false;
}

static void apply_objects(struct feed *feed, struct stream *stream,
                          const struct kube_message *message)
{
    if (message->type == KUBE_LIST_BEGIN) {
        stream->listing = true;
        shards_list_begin(feed->shards, stream->kind);
    } else if (message->type == KUBE_LIST_PAGE) {
        DOC_EACH(item, message->object)
            shards_put(feed->shards, stream->kind, item);
    } else if (message->type == KUBE_LIST_END) {
        stream->version = message->path;
        end_list(feed, stream, message);
    } else if (message->type == KUBE_PUT) {
        shards_put(feed->shards, stream->kind, message->object);
    } else {
        shards_remove(feed->shards, stream->kind, message->object);
    }
}

void feed_start_over(struct feed *feed)
{
    for (size_t id = 0; id < kind_count(); id++)
        feed->streams[id].loaded = feed->streams[id].listing = false;
    if (!feed->once) {
        feed->awaited_relist = kube_relist(feed->kube);
        return;
    }
    follow(feed, &feed->streams[KIND_SETTINGS]);
    follow(feed, &feed->streams[KIND_SHARD]);
}

bool feed_regroup(struct feed *feed)
{
    for (size_t id = KIND_SETTINGS; id <= KIND_SHARD; id++) {
        if (!feed->streams[id].loaded || feed->streams[id].listing)
            return false;
    }
    if (shards_regroup(feed->shards)) {
        feed_start_over(feed);
        return true;
    }
    if (feed->following_all)
        return false;
    /* The longest list goes first, since only a few are read at once. */
    follow(feed, &feed->streams[KIND_POD]);
    for (size_t id = 0; id < kind_count(); id++) {
        if (id != KIND_SETTINGS && id != KIND_SHARD && id != KIND_POD)
            follow(feed, &feed->streams[id]);
    }
    feed->following_all = true;
    return false;
}

void feed_apply(struct feed *feed, const struct kube_message *message)
{
    struct stream *stream = (struct stream *)message->tag;

    if (message->type == KUBE_RELISTING && message->serial >= feed->awaited_relist)
        feed->awaited_relist = 0;
    if (message->type == KUBE_RELISTING || feed->awaited_relist)
        return;
    if (message->type == KUBE_FAILED) {
        note_failure(stream, message);
    } else if (message->type == KUBE_RECOVERED) {
        log_info("now following %s", stream->kind->plural);
        free(STEAL(stream->problem));
    } else if (stream->kind) {
        if (message->type == KUBE_LIST_END && message->status == 404 && !stream->absent &&
            !stream->kind->workload && kind_id(stream->kind) != KIND_KAI_TOPOLOGY &&
            kind_id(stream->kind) != KIND_GPU_OPERATOR && !kind_is_runai_queue(stream->kind) &&
            (!kind_is_kueue(stream->kind) || kind_id(stream->kind) == KIND_WORKLOAD)) {
            log_warning("the cluster has no %s; to install them: kubectl apply --server-side -f "
                        "deploy/crds",
                        stream->kind->plural);
        }
        apply_objects(feed, stream, message);
    } else if (message->type == KUBE_PUT || (message->type == KUBE_LIST_END && feed_loaded(feed))) {
        kube_retry_absent(feed->kube);
    }
}

void feed_address(const struct feed *feed, struct intent *intent)
{
    const struct kind *kind = intent->kind;

    if (kind && kind->workload && intent->type != INTENT_CREATE)
        intent->subject.api_version = kind->api_versions[feed->streams[kind_id(kind)].version];
}

bool feed_loaded(const struct feed *feed)
{
    for (size_t id = 0; id < kind_count(); id++) {
        if (!feed->streams[id].loaded)
            return false;
    }
    return true;
}

bool feed_consistent(const struct feed *feed)
{
    for (size_t id = 0; id < KIND_FIRST_OWNER; id++) {
        if (feed->streams[id].listing)
            return false;
    }
    return feed_loaded(feed);
}

int64_t feed_failing_since_ms(const struct feed *feed)
{
    int64_t since_ms = NEVER;

    for (size_t id = 0; id < kind_count(); id++) {
        if (feed->streams[id].problem && !kind_is_dispensable(kind_at(id)))
            since_ms = LESSER(since_ms, feed->streams[id].failing_since_ms);
    }
    return since_ms;
}

bool feed_load_once(struct kube *kube, struct shards *shards, const char *system_namespace,
                    struct error *err)
{
    AUTO(feed) struct feed *feed = feed_new(kube, shards, system_namespace, true);

    while (!feed_loaded(feed)) {
        AUTO(kube_message) struct kube_message *message = kube_receive(kube);
        struct stream *stream = message ? (struct stream *)message->tag : NULL;

        if (!message)
            poll(&(struct pollfd){.fd = kube_descriptor(kube), .events = POLLIN}, 1, -1);
        else if (message->type != KUBE_FAILED)
            apply_objects(feed, stream, message);
        else if (is_dispensable(stream, message))
            stream->loaded = true;
        else
            return error_set(err, "cannot list %s at %s: %s", stream->kind->plural,
                             kube_server(kube), message->problem);
        feed_regroup(feed);
    }
    return true;
}
