#include "kube/follower.h"

#define FIRST_BACKOFF_MS 800
#define LAST_BACKOFF_MS (30 * SECOND_MS)
#define MAX_RETRY_AFTER_MS (5 * MINUTE_MS)
/* An absent type is asked for at intervals that double from the first to the last. */
#define FIRST_ABSENT_WAIT_MS 100
#define LAST_ABSENT_WAIT_MS (30 * SECOND_MS)
/* The server is asked to end a watch after one to two times this, and gets some grace. */
#define WATCH_MS (5 * MINUTE_MS)
#define WATCH_GRACE_MS (15 * SECOND_MS)
/* A watch that ends sooner is a setback, however politely it ends. */
#define SHORT_WATCH_MS SECOND_MS
/* A watch that lasts this long clears the back-off, however it ends. */
#define STEADY_WATCH_MS (10 * SECOND_MS)

enum {
    PAGE_ITEMS = 500,
    /* Each further one would need a connection, whose handshake costs more than most lists. */
    MAX_PAGES_OUT = 6,
    MAX_HEAD_BYTES = 4096,
    MAX_EVENT_BYTES = 16 << 20,
    /* Expired versions and the like are routine, and reported only after so many in a row. */
    MAX_QUIET_SETBACKS = 4,
};

static const char metadata_list_type[] =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
static const char metadata_watch_type[] =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

/* Since things last went well. Counted apart, so that the 410 which ends an outage does not wait
 * out that outage's back-off. */
struct setbacks {
    int routine, failures;
};

struct follower {
    struct link link, paging_link;
    struct followers *followers;
    struct kube_source source;
    struct arena strings; /* of `source` */
    struct transfer transfer;
    struct text path;
    struct timer timer; /* to watch if there is a resource_version, and else to list */

    size_t version;         /* index into source.paths */
    char *continue_token;   /* between the pages of a list */
    char *resource_version; /* from the end of a list until the next is needed */
    int page_items;
    struct setbacks setbacks;
    bool absent; /* the receiver's latest news is that the type is not served */
    bool failed; /* or else: a failure */
    int64_t absent_wait_ms;

    struct text partial_event;
    bool watch_broken; /* by its own content, as `breakage` tells */
    struct outcome breakage;
};

static void on_page(struct transfer *transfer, const struct outcome *outcome);
static void on_watch_end(struct transfer *transfer, const struct outcome *outcome);
static bool on_watch_bytes(struct transfer *transfer, const char *bytes, size_t length);

static struct reactor *reactor_of(const struct follower *follower)
{
    return follower->followers->transport->http.reactor;
}

static struct kube_message *post(struct follower *follower, enum kube_message_type type)
{
    return outbox_add(follower->followers->outbox, type, follower->source.tag);
}

static void add_parameter(struct text *path, const char *name, const char *value)
{
    if (str_empty(value))
        return;
    text_printf(path, "&%s=", name);
    kube_add_escaped(path, value);
}

/* Ends where the first parameter goes. */
static struct text *start_path(struct follower *follower)
{
    const char *path = follower->source.paths[follower->version];

    text_truncate(&follower->path, 0);
    text_printf(&follower->path, "%s%c", path, strchr(path, '?') ? '&' : '?');
    return &follower->path;
}

/* Names no resourceVersion, which makes the read consistent. */
static void request_page(struct follower *follower)
{
    struct followers *followers = follower->followers;

    if (followers->asking.count >= MAX_PAGES_OUT) {
        list_add(&followers->queued, &follower->paging_link);
        return;
    }
    list_add(&followers->asking, &follower->paging_link);

    struct text *path = start_path(follower);

    text_printf(path, "limit=%d", follower->page_items);
    add_parameter(path, "fieldSelector", follower->source.field_selector);
    add_parameter(path, "continue", follower->continue_token);

    struct transfer_request request = {
        .method = "GET",
        .path = path->bytes,
        .accept = follower->source.metadata_only ? metadata_list_type : NULL,
        .keep_body = true,
        .done = on_page,
    };

    transfer_start(&follower->transfer, &request);
}

static void request_queued_pages(struct followers *followers)
{
    while (followers->queued.count && followers->asking.count < MAX_PAGES_OUT)
        request_page(LIST_POP(&followers->queued, struct follower, paging_link));
}

static void start_list(struct follower *follower)
{
    xstrset(&follower->continue_token, NULL);
    follower->version = 0;
    follower->page_items = PAGE_ITEMS;
    request_page(follower);
}

static void start_watch(struct follower *follower)
{
    int seconds = (int)(reactor_jitter(reactor_of(follower), WATCH_MS, WATCH_MS) / SECOND_MS);
    struct text *path = start_path(follower);

    text_printf(path, "watch=true&allowWatchBookmarks=true&timeoutSeconds=%d", seconds);
    add_parameter(path, "fieldSelector", follower->source.field_selector);
    add_parameter(path, "resourceVersion", follower->resource_version);

    struct transfer_request request = {
        .method = "GET",
        .path = path->bytes,
        .accept = follower->source.metadata_only ? metadata_watch_type : NULL,
        .time_limit_ms = seconds * SECOND_MS + WATCH_GRACE_MS,
        .multiplexed = true,
        .own_connection = true,
        .stream = on_watch_bytes,
        .done = on_watch_end,
    };

    follower->watch_broken = false;
    follower->breakage = (struct outcome){0};
    transfer_start(&follower->transfer, &request);
}

static void on_timer(struct timer *timer)
{
    struct follower *follower = CONTAINER_OF(timer, struct follower, timer);

    if (follower->resource_version)
        start_watch(follower);
    else
        start_list(follower);
}

/* Tries again after 0.8, 1.6, 3.2 ... 30 s, each less up to a quarter; after a first routine
 * setback, at once. */
static void set_back(struct follower *follower, const struct outcome *outcome, bool routine)
{
    int *count = routine ? &follower->setbacks.routine : &follower->setbacks.failures;
    int doublings = routine ? *count - 1 : *count;
    int64_t wait_ms = doublings < 0 ? 0 : (int64_t)FIRST_BACKOFF_MS << LESSER(doublings, 6);

    if (!routine || *count >= MAX_QUIET_SETBACKS) {
        outcome_describe(outcome, post(follower, KUBE_FAILED));
        follower->absent = false;
        follower->failed = true;
        if (follower->source.list_only)
            return;
    }
    *count = LESSER(*count + 1, 100);
    wait_ms = LESSER(wait_ms, LAST_BACKOFF_MS);
    wait_ms = reactor_jitter(reactor_of(follower), wait_ms - wait_ms / 4, wait_ms / 4);
    reactor_schedule(reactor_of(follower), &follower->timer,
                     GREATER(wait_ms, LESSER(outcome->retry_after_ms, MAX_RETRY_AFTER_MS)));
}

static void on_path_not_found(struct follower *follower)
{
    if (follower->version + 1 < KUBE_MAX_VERSIONS &&
        follower->source.paths[follower->version + 1]) {
        follower->version++;
        request_page(follower);
        return;
    }
    if (!follower->absent) {
        post(follower, KUBE_LIST_BEGIN);
        post(follower, KUBE_LIST_END)->status = 404;
    }
    if (follower->source.list_only)
        return;

    int64_t wait_ms = follower->absent_wait_ms;

    follower->absent = true;
    follower->setbacks = (struct setbacks){0};
    follower->absent_wait_ms = LESSER(2 * wait_ms, LAST_ABSENT_WAIT_MS);
    reactor_schedule(reactor_of(follower), &follower->timer,
                     reactor_jitter(reactor_of(follower), wait_ms - wait_ms / 4, wait_ms / 4));
}

/* Whatever is not plainly a list must not pass for an empty one. Empty items may be null. */
static bool check_page(const struct doc *page, const char *own_token, struct error *err)
{
    const struct doc *items = doc_get(page, "items");
    bool is_list =
        items ? doc_is(items, DOC_ARRAY) : str_ends(str_or(doc_string(page, "kind"), ""), "List");

    if (!is_list || str_empty(doc_string(page, "metadata.resourceVersion")))
        return error_set(err, "the answer is not a list with a resourceVersion");
    if (own_token && str_equal(own_token, doc_string(page, "metadata.continue")))
        return error_set(err, "the server gave the same continue token twice");
    return true;
}

/* The page of a built-in kind has its metadata before its items. So the server can work on the next
 * while this one is parsed. Returns whether it asked. */
static bool ask_ahead(struct follower *follower, struct arena *arena, const struct text *body,
                      const char *own_token)
{
    struct transport *transport = follower->followers->transport;
    const char *bytes = text_string(body), *items = strstr(bytes, ",\"items\":");
    struct error ignored;

    if (!items || items - bytes > MAX_HEAD_BYTES ||
        outbox_is_nearly_congested(follower->followers->outbox))
        return false;

    const char *head = arena_printf(arena, "%.*s}", (int)(items - bytes), bytes);
    const char *token = doc_string(
        json_read(transport->reader, arena, head, strlen(head), &ignored), "metadata.continue");

    if (str_empty(token) || str_equal(token, own_token))
        return false;
    xstrset(&follower->continue_token, token);
    request_page(follower);
    http_hurry(&transport->http);
    return true;
}

static void stop_asking(struct follower *follower)
{
    list_remove(&follower->paging_link);
    transfer_abandon(&follower->transfer);
}

static void accept_page(struct follower *follower)
{
    struct followers *followers = follower->followers;
    SCOPED(arena) struct arena arena = {0};
    SCOPED(text) struct text body = transfer_take_body(&follower->transfer);
    AUTO_FREE char *own_token = STEAL(follower->continue_token);
    bool asked = ask_ahead(follower, &arena, &body, own_token);
    struct outcome unusable = {0};
    const struct doc *page = json_read(followers->transport->reader, &arena, text_string(&body),
                                       body.length, &unusable.problem);

    if (!page || !check_page(page, own_token, &unusable.problem)) {
        stop_asking(follower);
        set_back(follower, &unusable, false);
        return;
    }
    if (!own_token)
        post(follower, KUBE_LIST_BEGIN);
    follower->absent = follower->failed = false;
    xstrset(&follower->continue_token, str_or(doc_string(page, "metadata.continue"), NULL));
    if (!follower->continue_token)
        xstrset(&follower->resource_version, doc_string(page, "metadata.resourceVersion"));
    if (doc_first(doc_get(page, "items")))
        outbox_add_take(followers->outbox, KUBE_LIST_PAGE, follower->source.tag,
                        doc_get(page, "items"), &arena);

    if (!follower->continue_token) {
        struct kube_message *end = post(follower, KUBE_LIST_END);

        end->path = follower->version;
        end->version = arena_strdup(&end->arena, follower->resource_version);
        if (!follower->source.list_only)
            start_watch(follower);
    } else if (!asked && outbox_is_congested(followers->outbox)) {
        list_add(&followers->held, &follower->paging_link);
    } else if (!asked) {
        request_page(follower);
    }
}

static void on_page(struct transfer *transfer, const struct outcome *outcome)
{
    struct follower *follower = CONTAINER_OF(transfer, struct follower, transfer);

    list_remove(&follower->paging_link);
    if (status_is_success(outcome->status)) {
        accept_page(follower);
    } else if (outcome->oversized && follower->page_items > 1) {
        /* A tenant's huge objects must not make their whole collection unreadable. */
        follower->page_items = GREATER(follower->page_items / 4, 1);
        request_page(follower);
    } else if (outcome->status == 404 && !follower->continue_token) {
        on_path_not_found(follower);
    } else {
        set_back(follower, outcome,
                 outcome->status == 404 || outcome->status == 410 || outcome->version_too_new);
    }
    request_queued_pages(follower->followers);
}

/* On failure, fills follower->breakage. */
static bool accept_event(struct follower *follower, const char *line, size_t length)
{
    struct outcome *breakage = &follower->breakage;
    SCOPED(arena) struct arena arena = {0};

    arena_expect(&arena, 3 * length);

    const struct doc *event =
        json_read(follower->followers->transport->reader, &arena, line, length, &breakage->problem);

    if (!event)
        return error_wrap(&breakage->problem, "cannot read a watch event");

    struct doc *object = doc_get(event, "object");
    const char *type = doc_string(event, "type");
    const char *version = doc_string(object, "metadata.resourceVersion");
    bool put = str_equal(type, "ADDED") || str_equal(type, "MODIFIED");
    bool deleted = str_equal(type, "DELETED");

    if (str_equal(type, "ERROR")) {
        int64_t code = doc_int(object, "code", 0);

        breakage->status = code >= 400 && code < 600 ? (int)code : 0;
        error_set(&breakage->problem, "the watch ended with an error");
        outcome_read_status(breakage, object);
        return false;
    }
    if (!put && !deleted && !str_equal(type, "BOOKMARK"))
        return error_set(&breakage->problem, "a watch event has the unknown type '%s'",
                         str_or(type, ""));
    if (str_empty(version))
        return error_set(&breakage->problem, "a watch event has no resourceVersion");
    xstrset(&follower->resource_version, version);
    if (put || deleted)
        outbox_add_take(follower->followers->outbox, put ? KUBE_PUT : KUBE_DELETE,
                        follower->source.tag, object, &arena);
    return true;
}

/* Takes bytes up to a newline, or up to the end of what has arrived. */
static bool accept_piece(struct follower *follower, const char *bytes, size_t length,
                         bool ends_line)
{
    struct text *partial = &follower->partial_event;

    if (partial->length + length > MAX_EVENT_BYTES)
        return error_set(&follower->breakage.problem,
                         "a watch event is larger than the limit of %d MiB", MAX_EVENT_BYTES >> 20);
    if (ends_line && !partial->length)
        return !length || accept_event(follower, bytes, length);
    text_add_bytes(partial, bytes, length);
    if (!ends_line)
        return true;

    bool ok = accept_event(follower, partial->bytes, partial->length);

    text_release(partial);
    return ok;
}

static bool on_watch_bytes(struct transfer *transfer, const char *bytes, size_t length)
{
    struct follower *follower = CONTAINER_OF(transfer, struct follower, transfer);

    if (follower->failed && follower->source.tells_recovery)
        post(follower, KUBE_RECOVERED);
    follower->failed = false;
    for (size_t at = 0; at < length && !follower->watch_broken;) {
        const char *newline = memchr(bytes + at, '\n', length - at);
        size_t piece = newline ? (size_t)(newline - bytes) - at : length - at;

        follower->watch_broken = !accept_piece(follower, bytes + at, piece, newline != NULL);
        at += piece + 1;
    }
    return !follower->watch_broken;
}

static void on_watch_end(struct transfer *transfer, const struct outcome *outcome)
{
    struct follower *follower = CONTAINER_OF(transfer, struct follower, transfer);
    int64_t lasted_ms = reactor_now_ms(reactor_of(follower)) - transfer->launched_ms;

    /* A last line that was cut short comes again: the version has not moved past it. */
    text_release(&follower->partial_event);
    if (status_is_success(transfer->answer) && lasted_ms >= STEADY_WATCH_MS)
        follower->setbacks = (struct setbacks){0};
    if (follower->watch_broken)
        outcome = &follower->breakage;

    if (!status_is_success(outcome->status)) {
        bool stale = outcome->status == 404 || outcome->status == 410 || outcome->version_too_new;

        /* To resume a watch that its content broke would only meet the same content again. */
        if (stale || (follower->watch_broken && outcome->status != 429))
            xstrset(&follower->resource_version, NULL);
        set_back(follower, outcome, stale);
    } else if (lasted_ms < SHORT_WATCH_MS) {
        set_back(follower, &(struct outcome){.problem = {"the watch keeps ending at once"}}, true);
    } else {
        follower->setbacks = (struct setbacks){0};
        start_watch(follower);
    }
}

struct link *follower_new(const struct kube_source *source)
{
    struct follower *follower = NEW(struct follower);

    follower->source = *source;
    for (size_t i = 0; i < KUBE_MAX_VERSIONS; i++)
        follower->source.paths[i] = arena_strdup(&follower->strings, source->paths[i]);
    follower->source.field_selector = arena_strdup(&follower->strings, source->field_selector);
    follower->timer.fire = on_timer;
    follower->absent_wait_ms = LAST_ABSENT_WAIT_MS;
    return &follower->link;
}

void followers_add_take(struct followers *followers, struct list *added)
{
    for (struct follower *follower; (follower = LIST_POP(added, struct follower, link));) {
        list_add(&followers->all, &follower->link);
        follower->followers = followers;
        transfer_init(&follower->transfer, followers->transport);
        start_list(follower);
    }
}

void followers_retry_absent(struct followers *followers)
{
    /* All get the short wait: a request that is under way may yet bring a stale 404. */
    LIST_EACH(follower, &followers->all, struct follower, link) {
        follower->absent_wait_ms = FIRST_ABSENT_WAIT_MS;
        if (follower->absent && timer_is_scheduled(&follower->timer))
            reactor_schedule(reactor_of(follower), &follower->timer, 0);
    }
}

void followers_relist(struct followers *followers)
{
    LIST_EACH(follower, &followers->all, struct follower, link) {
        if (follower->source.list_only)
            continue;
        stop_asking(follower);
        reactor_cancel(reactor_of(follower), &follower->timer);
        text_release(&follower->partial_event);
        xstrset(&follower->resource_version, NULL);
        follower->absent = false;
        follower->setbacks = (struct setbacks){0};
        start_list(follower);
    }
    request_queued_pages(followers);
}

void followers_resume(struct followers *followers)
{
    while (followers->held.count && !outbox_is_congested(followers->outbox))
        request_page(LIST_POP(&followers->held, struct follower, paging_link));
}

void followers_release(struct followers *followers)
{
    for (struct follower *follower;
         (follower = LIST_POP(&followers->all, struct follower, link));) {
        list_remove(&follower->paging_link);
        reactor_cancel(reactor_of(follower), &follower->timer);
        transfer_release(&follower->transfer);
        text_release(&follower->path);
        text_release(&follower->partial_event);
        free(follower->continue_token);
        free(follower->resource_version);
        arena_release(&follower->strings);
        free(follower);
    }
}
