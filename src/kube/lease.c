#include "kube/lease.h"

#include "base/map.h"
#include "base/timestamp.h"

#include <time.h>

enum {
    /* Conflicts and lost answers are tried again at once, but only so often in a row. */
    MOST_HASTY_TRIES = 2,
    MOST_TRIES_TO_RELEASE = 4
};

struct order {
    struct link link;
    enum lease_verb verb;
    struct kube_lease lease;
    const char *text;
    struct arena strings;
};

enum step {
    STEP_NONE,
    STEP_READ,
    STEP_ACQUIRE,
    STEP_RENEW,
    STEP_RELEASE
};

struct lease {
    struct link link;
    struct leases *leases;
    struct order *order; /* that made it, and holds its settings */
    const struct kube_lease *settings;
    struct fence fence; /* its term is 0 while standing by */
    struct timer timer; /* only wakes the loop */

    /* The last that was read. */
    struct arena arena;
    const struct doc *object; /* NULL if there is none */
    char *holder;             /* or NULL; outlasts a deletion, which its holder may not have seen */
    int64_t free_at_ms;
    bool known; /* a write may build on it */

    char *hint, *note; /* or NULL */
    bool note_is_new, resigning;
    int failures; /* since the last write or routine read that succeeded */
    int64_t next_ms;

    enum step step;
    int64_t started_ms;
    struct transfer transfer;
    struct text path, body;
};

static struct reactor *reactor_of(const struct lease *lease)
{
    return lease->leases->writes->transport->http.reactor;
}

static struct kube_message *post(const struct lease *lease, enum kube_message_type type)
{
    return outbox_add(lease->leases->writes->outbox, type, lease->settings->tag);
}

static void tell(const struct lease *lease, const char *problem)
{
    struct kube_message *message = post(lease, KUBE_LEASE);

    message->term = lease->fence.term;
    message->problem = problem;
    message->object = doc_copy(&message->arena, lease->object);
}

static bool names_us(const struct lease *lease)
{
    return str_equal(lease->holder, lease->settings->identity);
}

/* The news goes before the refusals that it causes. */
static void end_term(struct lease *lease, const char *problem)
{
    uint64_t term = lease->fence.term;

    lease->fence.term = 0;
    tell(lease, problem);
    write_queue_end_term(lease->leases->writes, &lease->fence, term);
}

static void enforce_deadline(struct lease *lease, int64_t now_ms)
{
    if (lease->fence.term && now_ms >= lease->fence.deadline_ms)
        end_term(lease, "it was not renewed in time");
}

/* `object` is NULL if the Lease does not exist. Leaves the arena empty. */
static void observe_take(struct lease *lease, const struct doc *object, struct arena *arena)
{
    const struct doc *spec = doc_get(object, "spec");
    bool changed = !object != !lease->object ||
                   doc_hash(spec, NULL) != doc_hash(doc_get(lease->object, "spec"), NULL);
    int64_t seconds =
        doc_int(object ? spec : doc_get(lease->object, "spec"), "leaseDurationSeconds", 0);

    if (changed) {
        lease->free_at_ms =
            reactor_now_ms(reactor_of(lease)) +
            (seconds > 0 ? LESSER(seconds, INT32_MAX) * SECOND_MS : lease->settings->duration_ms);
    }
    if (object)
        xstrset(&lease->holder, str_or(doc_string(spec, "holderIdentity"), NULL));
    arena_release(&lease->arena);
    lease->arena = *arena;
    *arena = (struct arena){0};
    lease->object = object;
    lease->known = true;
}

static void on_read(struct lease *lease, int64_t now_ms)
{
    if (lease->fence.term && !names_us(lease))
        end_term(lease, lease->holder ? "another process has taken it" : "its holder was removed");
    else
        tell(lease, NULL);
    /* A write that is owed follows at once, and keeps its count of failures. */
    if (lease->fence.term || lease->resigning)
        return;
    lease->next_ms = now_ms + lease->settings->retry_ms;
    if (lease->holder && !names_us(lease) && now_ms < lease->free_at_ms)
        lease->failures = 0;
}

static void on_written(struct lease *lease, enum step step, int64_t now_ms)
{
    const struct kube_lease *settings = lease->settings;
    struct fence *fence = &lease->fence;

    lease->failures = 0;
    lease->next_ms = lease->started_ms + settings->retry_ms;
    if (step == STEP_ACQUIRE && !lease->resigning && names_us(lease) &&
        now_ms < lease->started_ms + settings->deadline_ms) {
        fence->term = ++lease->leases->last_term;
        list_add(&lease->leases->writes->fences, &fence->link);
    }
    fence->deadline_ms = lease->started_ms + settings->deadline_ms;
    fence->cutoff_ms = lease->started_ms + (settings->deadline_ms + settings->duration_ms) / 2;
    tell(lease, NULL);
}

static void on_failure(struct lease *lease, const struct outcome *outcome, int64_t now_ms)
{
    bool raced = outcome->status == 409 || (outcome->status == 404 && lease->object);
    bool hasty = (raced || !outcome->status) && lease->failures < MOST_HASTY_TRIES;

    if (!raced)
        outcome_describe(outcome, post(lease, KUBE_FAILED));
    lease->known = false;
    lease->failures = LESSER(lease->failures + 1, 100);
    lease->next_ms = now_ms + (hasty || lease->resigning ? 0 : lease->settings->retry_ms / 2);
}

static void on_done(struct transfer *transfer, const struct outcome *outcome)
{
    struct lease *lease = CONTAINER_OF(transfer, struct lease, transfer);
    int64_t now_ms = reactor_now_ms(reactor_of(lease));
    enum step step = lease->step;
    SCOPED(arena) struct arena arena = {0};
    struct outcome unusable = {0};
    const struct doc *object = NULL;

    lease->step = STEP_NONE;
    /* An answer that comes late must not revive the term. */
    enforce_deadline(lease, now_ms);
    if (status_is_success(outcome->status)) {
        object = transfer_parse(transfer, &arena, &unusable.problem);
        if (str_empty(doc_string(object, "metadata.resourceVersion"))) {
            error_set(&unusable.problem, "the answer is not a Lease");
            on_failure(lease, &unusable, now_ms);
            return;
        }
    } else if (step != STEP_READ || outcome->status != 404) {
        on_failure(lease, outcome, now_ms);
        return;
    }
    observe_take(lease, object, &arena);
    if (step == STEP_READ)
        on_read(lease, now_ms);
    else
        on_written(lease, step, now_ms);
}

static const char *time_of_day(struct arena *arena)
{
    SCOPED(text) struct text text = {0};
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    timestamp_add(&text, now.tv_sec * SECOND_MS * MS_NS + now.tv_nsec, 6);
    return arena_strdup(arena, text.bytes);
}

static void add_body(struct lease *lease)
{
    SCOPED(arena) struct arena arena = {0};
    struct doc *draft = doc_copy_top(&arena, lease->object);
    struct doc *metadata = doc_open(&arena, draft, "metadata");
    struct doc *spec = doc_open(&arena, draft, "spec");
    const char *now = time_of_day(&arena);

    doc_put_string(&arena, draft, "apiVersion", "coordination.k8s.io/v1");
    doc_put_string(&arena, draft, "kind", "Lease");
    doc_put_string(&arena, metadata, "name", lease->settings->name);
    if (lease->note && *lease->note)
        doc_put_string(&arena, doc_open(&arena, metadata, "annotations"), KUBE_LEASE_NOTE,
                       lease->note);
    else if (lease->note)
        doc_remove(doc_open(&arena, metadata, "annotations"), KUBE_LEASE_NOTE);
    if (lease->step == STEP_ACQUIRE || !lease->object) {
        int64_t transitions = LESSER(doc_int(spec, "leaseTransitions", 0), INT32_MAX - 1);

        doc_put_string(&arena, spec, "acquireTime", now);
        doc_put_int(&arena, spec, "leaseTransitions",
                    transitions + (lease->object && !names_us(lease)));
    }
    doc_put_string(&arena, spec, "holderIdentity",
                   lease->step == STEP_RELEASE ? "" : lease->settings->identity);
    doc_put_int(&arena, spec, "leaseDurationSeconds", lease->settings->duration_ms / SECOND_MS);
    doc_put_string(&arena, spec, "renewTime", now);
    text_truncate(&lease->body, 0);
    json_write(&lease->body, draft);
}

static void start(struct lease *lease, enum step step, int64_t now_ms)
{
    bool creates = step != STEP_READ && !lease->object;
    int64_t limit_ms = lease->settings->deadline_ms;

    /* A dead connection must leave time to try another. */
    if (lease->fence.term && !lease->failures)
        limit_ms = GREATER((lease->fence.deadline_ms - now_ms) / 2, 1);
    lease->step = step;
    lease->started_ms = now_ms;
    text_truncate(&lease->path, 0);
    text_add(&lease->path, "/apis/coordination.k8s.io/v1/namespaces/");
    kube_add_escaped(&lease->path, lease->settings->namespace);
    text_add(&lease->path, creates ? "/leases" : "/leases/");
    kube_add_escaped(&lease->path, creates ? "" : lease->settings->name);
    if (step != STEP_READ) {
        add_body(lease);
        lease->note_is_new = false;
    }
    transfer_start(&lease->transfer, &(struct transfer_request){
                                         .method = step == STEP_READ ? "GET"
                                                   : creates         ? "POST"
                                                                     : "PUT",
                                         .path = lease->path.bytes,
                                         .body = step == STEP_READ ? NULL : lease->body.bytes,
                                         .time_limit_ms = limit_ms,
                                         .own_connection = lease->failures > 0,
                                         .never_pauses = true,
                                         .keep_body = true,
                                         .done = on_done,
                                     });
}

static void lease_free(struct lease *lease)
{
    list_remove(&lease->link);
    list_remove(&lease->fence.link);
    reactor_cancel(reactor_of(lease), &lease->timer);
    transfer_release(&lease->transfer);
    text_release(&lease->path);
    text_release(&lease->body);
    arena_release(&lease->arena);
    arena_release(&lease->order->strings);
    free(lease->order);
    free(lease->holder);
    free(lease->hint);
    free(lease->note);
    free(lease);
}

/* Returns whether it is done. */
static bool resign(struct lease *lease, int64_t now_ms)
{
    const char *problem = NULL;

    if (lease->fence.term && write_queue_is_sending(lease->leases->writes, lease->fence.term))
        return false;
    if (lease->fence.term)
        end_term(lease, NULL);
    if (names_us(lease) && lease->object) {
        if (now_ms < lease->fence.doubt_until_ms) {
            problem = "a write that got no answer may still take effect";
        } else if (lease->failures >= MOST_TRIES_TO_RELEASE) {
            problem = "it cannot be written";
        } else {
            start(lease, lease->known ? STEP_RELEASE : STEP_READ, now_ms);
            return false;
        }
    }
    post(lease, KUBE_LEASE_END)->problem = problem;
    return true;
}

/* Returns when it next has something to do. */
static int64_t contend(struct lease *lease, int64_t now_ms)
{
    const struct kube_lease *settings = lease->settings;
    /* A receiver that hangs would keep the Lease from one that works. */
    bool fit = !settings->stall_limit_ms || outbox_neglected_ms(lease->leases->writes->outbox,
                                                                now_ms) < settings->stall_limit_ms;
    int64_t free_ms = !lease->holder    ? 0
                      : names_us(lease) ? lease->fence.doubt_until_ms
                                        : lease->free_at_ms;
    bool due = now_ms >= lease->next_ms;
    AUTO_FREE char *hint = STEAL(lease->hint);

    if (hint && !str_equal(hint, doc_string(lease->object, "metadata.resourceVersion"))) {
        lease->known = false;
        due = true;
    }
    if (!fit)
        return now_ms + settings->retry_ms;
    if (lease->known && lease->fence.term &&
        (due || !lease->object || lease->failures || lease->note_is_new))
        start(lease, STEP_RENEW, now_ms);
    else if (lease->known && !lease->fence.term && now_ms >= free_ms)
        start(lease, STEP_ACQUIRE, now_ms);
    else if (due)
        start(lease, STEP_READ, now_ms);
    else
        return lease->known && !lease->fence.term ? LESSER(lease->next_ms, free_ms)
                                                  : lease->next_ms;
    return NEVER;
}

static void tend(struct lease *lease)
{
    int64_t now_ms = reactor_now_ms(reactor_of(lease)), wake_ms = NEVER;

    enforce_deadline(lease, now_ms);
    if (lease->step == STEP_NONE && !lease->resigning) {
        wake_ms = contend(lease, now_ms);
    } else if (lease->step == STEP_NONE && resign(lease, now_ms)) {
        lease_free(lease);
        return;
    }
    if (lease->fence.term)
        wake_ms = LESSER(wake_ms, lease->fence.deadline_ms);
    if (wake_ms == NEVER)
        reactor_cancel(reactor_of(lease), &lease->timer);
    else
        reactor_schedule(reactor_of(lease), &lease->timer, wake_ms - now_ms);
}

void leases_tend(struct leases *leases)
{
    LIST_EACH(lease, &leases->all, struct lease, link)
        tend(lease);
}

static void wake(struct timer *timer)
{
    (void)timer;
}

struct link *lease_order_new(enum lease_verb verb, const struct kube_lease *lease, const char *text)
{
    struct order *order = NEW(struct order);

    order->verb = verb;
    order->lease = *lease;
    order->lease.namespace = arena_strdup(&order->strings, lease->namespace);
    order->lease.name = arena_strdup(&order->strings, lease->name);
    order->lease.identity = arena_strdup(&order->strings, lease->identity);
    order->text = arena_strdup(&order->strings, text);
    return &order->link;
}

static void add_take(struct leases *leases, struct order *order)
{
    struct lease *lease = NEW(struct lease);

    lease->leases = leases;
    lease->order = order;
    lease->settings = &order->lease;
    lease->timer.fire = wake;
    transfer_init(&lease->transfer, leases->writes->transport);
    list_add(&leases->all, &lease->link);
}

static void obey(struct lease *lease, const struct order *order)
{
    if (order->verb == LEASE_HINT) {
        xstrset(&lease->hint, order->text);
    } else if (order->verb == LEASE_NOTE) {
        xstrset(&lease->note, order->text);
        lease->note_is_new = true;
    } else {
        lease->resigning = lease->fence.closing = true;
        lease->failures = 0;
    }
}

void leases_obey_take(struct leases *leases, struct list *orders)
{
    for (struct order *order; (order = LIST_POP(orders, struct order, link));) {
        if (order->verb == LEASE_CONTEND) {
            add_take(leases, order);
            continue;
        }
        LIST_EACH(lease, &leases->all, struct lease, link) {
            if (lease->settings->tag == order->lease.tag)
                obey(lease, order);
        }
        arena_release(&order->strings);
        free(order);
    }
}

void leases_release(struct leases *leases)
{
    LIST_EACH(lease, &leases->all, struct lease, link)
        lease_free(lease);
}
