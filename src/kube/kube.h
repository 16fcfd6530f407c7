/* kube.h - the API client. It runs on a thread of its own, so that no scheduling work can starve a
 * watch. One other thread calls everything below, and hears back through kube_receive. */
#pragma once

#include "base/error.h"
#include "format/doc.h"

struct kube;

struct kube_options {
    const char *kubeconfig; /* NULL: $KUBECONFIG, then in-cluster, then ~/.kube/config */
    const char *context;    /* NULL: the current one */
    const char *user_agent;
    bool read_only;  /* every request but a GET is refused here, with status 0 */
    int clock_speed; /* for tests: how many times faster every wait and deadline passes; 0 is 1 */
};

/* Loads the credentials and starts the thread. Makes no request and runs no exec plugin: one that
 * fails is reported by the first source or request that needs it. */
struct kube *kube_open(const struct kube_options *options, struct error *err);
/* Abandons whatever is under way, promptly. */
void kube_free(struct kube *kube);
DEFINE_AUTO(kube)

const char *kube_server(const struct kube *kube);
/* The namespace of the pod that allot runs in; NULL unless its service account is in use. */
const char *kube_own_namespace(const struct kube *kube);
/* The kubeconfig's context, and the namespace that it names. Either may be NULL. */
const char *kube_context(const struct kube *kube);
const char *kube_context_namespace(const struct kube *kube);

enum {
    KUBE_MAX_VERSIONS = 2
};

/* A collection to list and then follow. The strings are copied. */
struct kube_source {
    /* Such as "/apis/ray.io/v1/rayjobs". A later path is tried when the one before answers 404. */
    const char *paths[KUBE_MAX_VERSIONS];
    const char *field_selector; /* or NULL */
    bool metadata_only;
    bool list_only; /* stop after the first KUBE_LIST_END or KUBE_FAILED */
    const void *tag;
    bool tells_recovery; /* with KUBE_RECOVERED */
};

void kube_follow(struct kube *kube, const struct kube_source *source);
/* Makes every source that is waiting out a 404 try again at once, and often for a short while:
 * a CRD has just changed, and its type takes a moment to be served. */
void kube_retry_absent(struct kube *kube);

/* Has every source that is followed start a new list at once. Every list that ends after a
 * KUBE_RELISTING with the returned `serial`, or a later one, shows all that was stored before this
 * call. */
uint64_t kube_relist(struct kube *kube);
/* How long the client's thread has failed to respond since an earlier call; 0 at the first. */
int64_t kube_stalled_ms(struct kube *kube);

#define KUBE_LEASE_NOTE "allot.scheduler/note"

/* A Lease to contend for. The strings are copied, and the tag names it in all other calls. */
struct kube_lease {
    const char *namespace, *name;
    const char *identity; /* of this process alone */
    int64_t duration_ms;  /* whole seconds */
    int64_t deadline_ms;  /* shorter: a term ends so long after its last renewal was sent */
    int64_t retry_ms;     /* shorter still: between renewals, and between looks */
    /* Unless it is 0: the Lease is left alone while messages have lain unreceived for so long. */
    int64_t stall_limit_ms;
    const void *tag;
};

/* Yields a KUBE_LEASE whenever it was read or written and when a term ends, and a KUBE_FAILED for
 * each request that fails. No two terms of one client have the same number. */
void kube_contend(struct kube *kube, const struct kube_lease *lease);
/* Has it read at once, unless that resourceVersion is the one that is known. */
void kube_lease_hint(struct kube *kube, const void *tag, const char *version);
/* Has every write of it from now on set the annotation KUBE_LEASE_NOTE; "" removes that. */
void kube_lease_note(struct kube *kube, const void *tag, const char *note);
/* Ends its term once the requests under way are answered, and releases it. KUBE_LEASE_END is the
 * last message, with a `problem` if the Lease is left to expire instead. */
void kube_resign(struct kube *kube, const void *tag);

enum kube_priority {
    KUBE_URGENT,     /* never waits behind other writes */
    KUBE_DECISION,   /* bindings */
    KUBE_BACKGROUND, /* status and events: a few at a time, and only while no decision waits */
    KUBE_PRIORITY_COUNT
};

/* The strings are copied. */
struct kube_request {
    const char *method, *path;
    const char *content_type, *body; /* or NULL */
    enum kube_priority priority;
    bool wants_object; /* whether a successful reply is worth parsing */
    const void *tag;
    /* Unless it is 0: no attempt starts after that term of a Lease has ended, one that is under
     * way then is cut off, and the server is told to give up before another can hold the Lease.
     * The reply of such a request has status 0. */
    uint64_t term;
};

/* Yields exactly one KUBE_REPLY. 429, 5xx with Retry-After and a 401 that new credentials cure are
 * retried here, a bounded number of times; all else is the caller's to judge.
 *
 * Requests of one priority start in order but finish in any order. One whose connection or stream
 * ends without a byte of answer may be sent again, so a 409 may be the echo of that very write. */
void kube_send(struct kube *kube, const struct kube_request *request);

/* Adds `segment` to a path or query, percent-encoded, so that no name can change a request.
 * An empty name adds nothing, and would leave the path of the whole collection. */
struct text;
void kube_add_escaped(struct text *out, const char *segment);

/* For each source: LIST_BEGIN, any LIST_PAGEs, LIST_END, then PUT and DELETE until the next
 * LIST_BEGIN. What a complete list lacks is gone. A list that breaks off has no LIST_END, and
 * starts again with LIST_BEGIN, which is sent only once the first page is in hand. A type that the
 * server does not have is one empty list, with status 404 on its LIST_END, until it appears. */
enum kube_message_type {
    KUBE_LIST_BEGIN,
    KUBE_LIST_PAGE, /* `object` is the array of items */
    KUBE_LIST_END,
    KUBE_PUT,
    KUBE_DELETE,
    KUBE_FAILED, /* a list or watch failed and will be tried again; never means "empty" */
    KUBE_REPLY,
    KUBE_RECOVERED, /* after KUBE_FAILED, a watch goes on where it left off */
    KUBE_RELISTING,
    KUBE_LEASE, /* `object` is the Lease or NULL, and `problem` says why a term was lost */
    KUBE_LEASE_END,
};

struct kube_message {
    enum kube_message_type type;
    const void *tag;
    int status;          /* HTTP; 0 if no usable answer came: a write may then have happened */
    const char *problem; /* of a failure: the server's message or the transport's; no credential */
    const char *reason;  /* of a failure: the Status reason, such as "AlreadyExists", or NULL */
    const char *version; /* of a list's end: its resourceVersion, or NULL */
    size_t path;         /* of a list's end: which of the source's paths was served */
    uint64_t term;       /* of KUBE_LEASE: the one that is running, or 0 */
    uint64_t serial;     /* of KUBE_RELISTING, which has no tag */
    struct doc *object;
    struct arena arena;        /* holds all of the above */
    struct kube_message *next; /* NULL; the receiver may use it */
};

/* Readable while messages wait. Call kube_receive until it returns NULL to clear it. */
int kube_descriptor(const struct kube *kube);
/* The oldest message, or NULL. Never blocks. */
struct kube_message *kube_receive(struct kube *kube);
void kube_message_free(struct kube_message *message);
DEFINE_AUTO(kube_message)

/* Takes the next part of a body. Returning false ends the request. */
typedef bool (*kube_stream_fn)(void *context, const char *bytes, size_t length);

/* GETs a body of any length and duration, such as a log, on the calling thread: so a slow `take`
 * slows the server, and nothing piles up. A failure fills a zeroed `outcome`, whose arena is the
 * caller's to release. */
bool kube_stream(const struct kube *kube, const char *path, kube_stream_fn take, void *context,
                 struct kube_message *outcome);
