/* client.h - calls to the API server that wait for their answer, for commands.
 *
 * Whatever a call returns lives until the client is freed or told to forget. */
#pragma once

#include "base/bitset.h"
#include "base/suggestion.h"
#include "base/text.h"
#include "base/vec.h"
#include "dialect/kinds/table.h"
#include "kube/kube.h"

struct client {
    struct kube *kube;
    struct arena arena;           /* for callers too */
    struct kube_message *answers; /* a list, which holds the objects that were returned */
    struct bitset unserved_kinds; /* those that jobs.c has found the server to lack */
    int patience_seconds;         /* with a silent server */
    bool gave_up;                 /* on a silent server: every later call fails at once */
};

enum verb {
    VERB_GET,
    VERB_LIST,
    VERB_CREATE,
    VERB_PATCH, /* with a JSON merge patch */
    VERB_DELETE
};

struct call {
    enum verb verb;
    const struct kind
        *kind;             /* needs only a name, a plural and versions; need not be in the table */
    const char *namespace; /* NULL for all of them, and for a kind that has none */
    const char *name;
    const char *labels, *fields; /* selectors of a list; or NULL */
    const char *query;           /* more of it, such as "dryRun=All"; or NULL */
    const struct doc *body;      /* or NULL */

    /* The answer. */
    int status;         /* HTTP; 0 if none came */
    unsigned version;   /* which of the kind's versions gave it */
    const char *reason; /* of a refusal, such as "AlreadyExists"; or NULL */
    /* NULL on failure. Of a list, the array of all its items, each with apiVersion and kind. A kind
     * that the server does not have gives an empty array, with status 404. */
    struct doc *object;
    const char *problem; /* of a failure, as a whole message; a refusal names the missing right */

    const char *next_page; /* the client's own */
};

/* Kinds that commands need, and the scheduler does not watch. */
extern const struct kind event_kind, service_kind;

struct client *client_new_take(struct kube *kube);
void client_free(struct client *client);
DEFINE_AUTO(client)
/* Frees every answer so far, and the arena. */
void client_forget(struct client *client);

/* Makes the calls side by side, and waits a bounded time for each. One without a kind is skipped.
 */
void client_call_all(struct client *client, struct call *calls, size_t count);
/* Makes one call. Returns its object, or NULL with its problem in `err`. */
struct doc *client_call(struct client *client, struct call *call, struct error *err);

/* Words a failure as the calls do, for a request that was made by other means. */
void call_fail(struct client *client, struct call *call, int status, const char *problem);
/* Whether it succeeded; otherwise its problem is in `err`. */
bool call_check(const struct call *call, struct error *err);
/* Whether it failed for another cause than that the thing is absent or may not be seen. */
bool call_broke(const struct call *call);

static inline const char *object_name(const struct doc *object)
{
    return str_or(doc_string(object, "metadata.name"), "");
}

static inline const char *object_namespace(const struct doc *object)
{
    return doc_string(object, "metadata.namespace");
}
