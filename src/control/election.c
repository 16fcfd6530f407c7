#include "control/election.h"

#include "base/duration.h"
#include "base/list.h"
#include "base/map.h"
#include "base/sha1.h"
#include "base/timestamp.h"
#include "control/log.h"
#include "control/send.h"

#include <ctype.h>
#include <openssl/rand.h>
#include <unistd.h>

#define DEFAULT_LEASE "allot"
#define POOL_LEASE_PREFIX "allot-pool-"

enum {
    MOST_LABEL_BYTES = 63
};

enum stance {
    STANCE_APART,
    STANCE_CONTENDING,
    STANCE_LEAVING,
    STANCE_REJOINING /* once it has left, lest two in this process contend under one identity */
};

/* A Lease that exists or is contended for. It is the tag of its messages. */
struct mandate {
    struct link link;
    char *name;
    enum stance stance;
    uint64_t term;
    char *own_note;

    /* The newest that was seen. */
    bool exists, listed;
    int64_t version;
    char *holder, *note;
    int64_t duration_ms, renewed_ms; /* the second by `watched_ms`; 0 until that has moved on */

    char *logged_holder, *problem; /* the last that were logged, or NULL */
};

struct election {
    struct kube *kube;
    char *namespace, *identity;
    struct election_timing timing;
    struct list mandates;
    bool current;
    /* A clock that goes by the renewals of one Lease, as the watch shows them. It stops while the
     * watch lags, so another's Lease never seems older than it is. */
    int64_t watched_ms, last_renewal_ms;
    uint64_t renewer; /* a hash of that Lease's name and holder */
};

static bool is_plain(char c)
{
    return islower((unsigned char)c) || isdigit((unsigned char)c);
}

void election_add_lease_name(struct text *out, const char *pool)
{
    if (str_empty(pool)) {
        text_add(out, DEFAULT_LEASE);
        return;
    }

    size_t length = strlen(pool);
    bool sound = length <= MOST_LABEL_BYTES && is_plain(pool[length - 1]);

    text_add(out, POOL_LEASE_PREFIX);
    for (size_t i = 0; i < LESSER(length, (size_t)MOST_LABEL_BYTES); i++) {
        char lower = (char)tolower((unsigned char)pool[i]);

        sound &= is_plain(pool[i]) || pool[i] == '-';
        text_printf(out, "%c", is_plain(lower) ? lower : '-');
    }
    /* Only a name that was changed has a dot, so it cannot be that of a plain pool. */
    if (!sound)
        text_printf(out, "%s.%08x", is_plain(out->bytes[out->length - 1]) ? "" : "0",
                    sha1_prefix(pool));
}

/* A pod that restarts keeps its host name, and must not pass for its former self. */
static char *make_identity(void)
{
    char host[256] = "";
    unsigned long long chance;

    gethostname(host, sizeof(host) - 1);
    if (RAND_bytes((unsigned char *)&chance, sizeof(chance)) != 1)
        abort();
    return str_printf("%s_%016llx", host, chance);
}

struct election *election_new(struct kube *kube, const char *namespace,
                              const struct election_timing *timing)
{
    struct election *election = NEW(struct election);
    SCOPED(text) struct text path = {0};

    *election = (struct election){kube, xstrdup(namespace), make_identity(), *timing};
    path_add_collection(&path, "coordination.k8s.io/v1", namespace, "leases");
    kube_follow(kube, &(struct kube_source){{path.bytes}, .tag = election});
    return election;
}

static void mandate_free(struct mandate *mandate)
{
    list_remove(&mandate->link);
    free(mandate->name);
    free(mandate->own_note);
    free(mandate->holder);
    free(mandate->note);
    free(mandate->logged_holder);
    free(mandate->problem);
    free(mandate);
}

void election_free(struct election *election)
{
    if (!election)
        return;
    LIST_EACH(mandate, &election->mandates, struct mandate, link)
        mandate_free(mandate);
    free(election->namespace);
    free(election->identity);
    free(election);
}

static struct mandate *find(const struct election *election, const char *name)
{
    LIST_EACH(mandate, &election->mandates, struct mandate, link) {
        if (str_equal(mandate->name, name))
            return mandate;
    }
    return NULL;
}

static struct mandate *find_pool(const struct election *election, const char *pool)
{
    SCOPED(text) struct text name = {0};

    election_add_lease_name(&name, pool);
    return find(election, name.bytes);
}

static struct mandate *ensure(struct election *election, const char *name)
{
    struct mandate *mandate = find(election, name);

    if (!mandate) {
        mandate = NEW(struct mandate);
        mandate->name = xstrdup(name);
        list_add(&election->mandates, &mandate->link);
    }
    return mandate;
}

/* The watch and the answers to requests overtake each other. */
static void see(struct mandate *mandate, const struct doc *lease, bool deleted)
{
    int64_t version = 0;

    if (str_to_int64(doc_string(lease, "metadata.resourceVersion"), &version) &&
        version < mandate->version)
        return;
    lease = deleted ? NULL : lease;
    if (version != mandate->version)
        mandate->renewed_ms = 0;
    mandate->version = version;
    mandate->duration_ms =
        LESSER(doc_int(lease, "spec.leaseDurationSeconds", 0), DAY_MS / SECOND_MS) * SECOND_MS;
    mandate->exists = lease != NULL;
    xstrset(&mandate->holder, str_or(doc_string(lease, "spec.holderIdentity"), NULL));
    xstrset(&mandate->note,
            doc_string(doc_get(doc_at(lease, "metadata.annotations"), KUBE_LEASE_NOTE), ""));
}

static void drop_if_idle(struct mandate *mandate)
{
    if (!mandate->exists && mandate->stance == STANCE_APART)
        mandate_free(mandate);
}

static const struct mandate *first_contended(const struct election *election)
{
    LIST_EACH(mandate, &election->mandates, struct mandate, link) {
        if (mandate->stance == STANCE_CONTENDING)
            return mandate;
    }
    return NULL;
}

static void advance_clock(struct election *election, const struct mandate *renewed,
                          const struct doc *lease)
{
    uint64_t renewer =
        hash_string(hash_string(0, renewed->name), doc_string(lease, "spec.holderIdentity"));
    int64_t at_ns;

    if (renewed != first_contended(election) ||
        !timestamp_parse(doc_string(lease, "spec.renewTime"), &at_ns))
        return;

    /* A clock that was set must not pass for time gone by. */
    int64_t step_ms = LESSER(at_ns / MS_NS - election->last_renewal_ms, election->timing.retry_ms);

    election->watched_ms += renewer == election->renewer ? GREATER(step_ms, 0) : 1;
    election->last_renewal_ms = at_ns / MS_NS;
    election->renewer = renewer;
    LIST_EACH(mandate, &election->mandates, struct mandate, link) {
        if (!mandate->renewed_ms)
            mandate->renewed_ms = election->watched_ms;
    }
}

static void follow_object(struct election *election, const struct doc *lease, bool deleted)
{
    const char *name = doc_string(lease, "metadata.name");

    if (!str_equal(name, DEFAULT_LEASE) && !str_starts(name, POOL_LEASE_PREFIX))
        return;

    struct mandate *mandate = ensure(election, name);

    mandate->listed = true;
    see(mandate, lease, deleted);
    advance_clock(election, mandate, lease);
    if (mandate->stance == STANCE_CONTENDING)
        kube_lease_hint(election->kube, mandate,
                        str_or(doc_string(lease, "metadata.resourceVersion"), ""));
    drop_if_idle(mandate);
}

/* A failure is not logged: without the watch a release is only noticed a little later. */
static void follow(struct election *election, const struct kube_message *message)
{
    if (message->type == KUBE_LIST_BEGIN) {
        election->current = false;
        LIST_EACH(mandate, &election->mandates, struct mandate, link)
            mandate->listed = false;
    } else if (message->type == KUBE_LIST_PAGE) {
        DOC_EACH(item, message->object)
            follow_object(election, item, false);
    } else if (message->type == KUBE_LIST_END) {
        election->current = true;
        LIST_EACH(mandate, &election->mandates, struct mandate, link) {
            if (!mandate->listed && !mandate->term) {
                see(mandate, NULL, true);
                drop_if_idle(mandate);
            }
        }
    } else if (message->type == KUBE_PUT || message->type == KUBE_DELETE) {
        follow_object(election, message->object, message->type == KUBE_DELETE);
    }
}

static void contend(struct election *election, struct mandate *mandate)
{
    const struct election_timing *timing = &election->timing;

    mandate->stance = STANCE_CONTENDING;
    kube_contend(election->kube,
                 &(struct kube_lease){election->namespace, mandate->name, election->identity,
                                      timing->duration_ms, timing->deadline_ms, timing->retry_ms,
                                      timing->stall_limit_ms, mandate});
    if (mandate->own_note)
        kube_lease_note(election->kube, mandate, mandate->own_note);
}

static void hear_state(const struct election *election, struct mandate *mandate,
                       const struct kube_message *message)
{
    const char *holder = str_or(doc_string(message->object, "spec.holderIdentity"), NULL);

    if (message->object)
        see(mandate, message->object, false);
    if (mandate->stance != STANCE_CONTENDING)
        return;
    if (mandate->term && mandate->term != message->term)
        log_warning("lost Lease %s/%s: %s; writing nothing more for it", election->namespace,
                    mandate->name, str_or(message->problem, "its term has ended"));
    if (message->term && mandate->term != message->term)
        log_info("leading: holding Lease %s/%s as %s", election->namespace, mandate->name,
                 election->identity);
    if (holder && !str_equal(holder, election->identity) &&
        !str_equal(holder, mandate->logged_holder))
        log_info("standing by: Lease %s/%s is held by %s", election->namespace, mandate->name,
                 holder);
    if (message->term && !mandate->term)
        free(STEAL(mandate->problem));
    xstrset(&mandate->logged_holder, holder);
    mandate->term = message->term;
}

static void hear(struct election *election, struct mandate *mandate,
                 const struct kube_message *message)
{
    if (message->type == KUBE_LEASE) {
        hear_state(election, mandate, message);
    } else if (message->type == KUBE_FAILED) {
        log_at(str_equal(mandate->problem, message->problem) ? LOG_DEBUG : LOG_WARNING,
               "cannot read or write Lease %s/%s, and will try again: %s", election->namespace,
               mandate->name, message->problem);
        xstrset(&mandate->problem, message->problem);
    } else {
        if (message->problem)
            log_warning("leaving Lease %s/%s to expire: %s", election->namespace, mandate->name,
                        message->problem);
        if (mandate->stance == STANCE_REJOINING) {
            contend(election, mandate);
            return;
        }
        mandate->stance = STANCE_APART;
        drop_if_idle(mandate);
    }
}

bool election_apply(struct election *election, const struct kube_message *message)
{
    election->current &= message->type != KUBE_RELISTING;
    if (message->tag == election) {
        follow(election, message);
        return true;
    }
    LIST_EACH(mandate, &election->mandates, struct mandate, link) {
        if (message->tag == mandate) {
            hear(election, mandate, message);
            return true;
        }
    }
    return false;
}

void election_join(struct election *election, const char *pool)
{
    SCOPED(text) struct text name = {0};

    election_add_lease_name(&name, pool);

    struct mandate *mandate = ensure(election, name.bytes);

    if (mandate->stance == STANCE_APART)
        contend(election, mandate);
    else if (mandate->stance == STANCE_LEAVING)
        mandate->stance = STANCE_REJOINING;
}

static void leave(const struct election *election, struct mandate *mandate)
{
    if (!mandate || mandate->stance == STANCE_APART)
        return;
    if (mandate->term)
        log_info("releasing Lease %s/%s", election->namespace, mandate->name);
    if (mandate->stance == STANCE_CONTENDING)
        kube_resign(election->kube, mandate);
    mandate->stance = STANCE_LEAVING;
    mandate->term = 0;
    free(STEAL(mandate->own_note));
}

void election_leave(struct election *election, const char *pool)
{
    leave(election, find_pool(election, pool));
}

void election_leave_all(struct election *election)
{
    LIST_EACH(mandate, &election->mandates, struct mandate, link)
        leave(election, mandate);
}

bool election_is_over(const struct election *election)
{
    LIST_EACH(mandate, &election->mandates, struct mandate, link) {
        if (mandate->stance != STANCE_APART)
            return false;
    }
    return true;
}

uint64_t election_term(const struct election *election, const char *pool)
{
    const struct mandate *mandate = find_pool(election, pool);

    return mandate ? mandate->term : 0;
}

const char *election_identity(const struct election *election)
{
    return election->identity;
}

void election_set_note(struct election *election, const char *pool, const char *note)
{
    struct mandate *mandate = find_pool(election, pool);

    if (!mandate || str_equal(mandate->own_note, note))
        return;
    xstrset(&mandate->own_note, note);
    if (mandate->stance == STANCE_CONTENDING)
        kube_lease_note(election->kube, mandate, note);
}

const char *election_holder(const struct election *election, const char *pool)
{
    const struct mandate *mandate = find_pool(election, pool);

    return mandate ? mandate->holder : NULL;
}

bool election_is_current(const struct election *election)
{
    return election->current;
}

void election_visit(const struct election *election, election_visitor visit, void *context)
{
    LIST_EACH(mandate, &election->mandates, struct mandate, link) {
        if (mandate->stance != STANCE_APART)
            visit(context, mandate->name, mandate->term != 0);
    }
}

void election_visit_peers(const struct election *election,
                          void (*visit)(void *context, const char *note), void *context)
{
    LIST_EACH(mandate, &election->mandates, struct mandate, link) {
        bool expired = mandate->renewed_ms &&
                       election->watched_ms - mandate->renewed_ms > mandate->duration_ms;

        if (mandate->holder && !str_equal(mandate->holder, election->identity) && !expired)
            visit(context, mandate->note);
    }
}
