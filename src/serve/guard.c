#include "serve/guard.h"

#include "base/text.h"
#include "base/vec.h"

#include <openssl/sha.h>
#include <strings.h>

#define BEARER "Bearer "

enum {
    YES = 200,
    UNKNOWN = 401,
    FORBIDDEN = 403,
    TOO_MANY = 429,
};

struct review {
    unsigned char digest[SHA256_DIGEST_LENGTH];
    bool under_way;
    int status;
    char *message;
    int64_t asked_ms;
};

struct guard {
    bool token_on_loopback, trusts_api_server;
    VEC(struct ip_range) proxies, api_servers;
    guard_ask_fn ask;
    void *context;
    struct review reviews[GUARD_MOST_TOKENS];
    int64_t second, asked_in_second;
};

struct guard *guard_new(const struct guard_options *options, struct error *err)
{
    AUTO(guard) struct guard *guard = NEW(struct guard);
    AUTO_FREE char *list = xstrdup(options->trusted_proxies);
    char *rest = list;

    guard->token_on_loopback = options->token_on_loopback;
    if (str_equal(list, "none"))
        return STEAL(guard);
    for (char *word; (word = strsep(&rest, ","));) {
        struct ip_range range;

        if (str_equal(word, "apiserver"))
            guard->trusts_api_server = true;
        else if (ip_range_parse(word, &range, err))
            VEC_PUSH(&guard->proxies, range);
        else
            return NULL;
    }
    return STEAL(guard);
}

void guard_free(struct guard *guard)
{
    if (!guard)
        return;
    for (size_t i = 0; i < GUARD_MOST_TOKENS; i++)
        free(guard->reviews[i].message);
    VEC_RELEASE(&guard->proxies);
    VEC_RELEASE(&guard->api_servers);
    free(guard);
}

void guard_set_reviewer(struct guard *guard, guard_ask_fn ask, void *context)
{
    guard->ask = ask;
    guard->context = context;
}

void guard_conclude(void *review, int status, const char *message)
{
    struct review *concluded = review;

    concluded->under_way = false;
    concluded->status = status;
    concluded->message = xstrdup(message);
}

bool guard_trusts_api_server(const struct guard *guard)
{
    return guard->trusts_api_server;
}

void guard_set_api_server(struct guard *guard, const struct doc *slice)
{
    guard->api_servers.count = 0;
    DOC_EACH(endpoint, guard->trusts_api_server ? doc_get(slice, "endpoints") : NULL) {
        DOC_EACH(address, doc_get(endpoint, "addresses")) {
            struct ip_range range = {.bits = 8 * sizeof(range.first)};

            if (ip_address_parse(str_or(doc_string(address, ""), ""), &range.first))
                VEC_PUSH(&guard->api_servers, range);
        }
    }
}

static bool is_proxy(const struct guard *guard, const struct ip_address *peer)
{
    VEC_EACH(range, &guard->proxies) {
        if (ip_range_has(range, peer))
            return true;
    }
    VEC_EACH(range, &guard->api_servers) {
        if (ip_range_has(range, peer))
            return true;
    }
    return false;
}

/* Counted from the asking, so that a verdict which nobody fetched does not keep. */
static int64_t expiry_of(const struct review *review)
{
    return review->asked_ms + (review->status == YES ? GUARD_YES_LASTS_MS : GUARD_NO_LASTS_MS);
}

/* Refusals go first, so that bad tokens do not push out good ones. */
static bool is_less_worth_keeping(const struct review *a, const struct review *b, int64_t now_ms)
{
    bool a_good = a->status == YES && expiry_of(a) > now_ms;
    bool b_good = b->status == YES && expiry_of(b) > now_ms;

    return a_good != b_good ? b_good : a->asked_ms < b->asked_ms;
}

static bool may_ask(struct guard *guard, int64_t now_ms)
{
    if (guard->second != now_ms / 1000) {
        guard->second = now_ms / 1000;
        guard->asked_in_second = 0;
    }
    return guard->asked_in_second++ < GUARD_MOST_REVIEWS_A_SECOND;
}

static struct verdict judge_token(struct guard *guard, const char *token, int64_t now_ms)
{
    struct review fresh = {.under_way = true, .asked_ms = now_ms}, *spare = NULL;
    int under_way = 0;

    SHA256((const unsigned char *)token, strlen(token), fresh.digest);
    for (struct review *each = guard->reviews; each < guard->reviews + GUARD_MOST_TOKENS; each++) {
        if (memcmp(each->digest, fresh.digest, sizeof(fresh.digest)) == 0 &&
            (each->under_way || now_ms < expiry_of(each)))
            return (struct verdict){each->status, each->message};
        if (each->under_way)
            under_way++;
        else if (!spare || is_less_worth_keeping(each, spare, now_ms))
            spare = each;
    }
    if (!spare || under_way >= GUARD_MOST_REVIEWS || !may_ask(guard, now_ms))
        return (struct verdict){TOO_MANY, "too many new tokens are being checked; try again"};
    free(spare->message);
    *spare = fresh;
    guard->ask(guard->context, token, spare);
    return (struct verdict){GUARD_PENDING};
}

/* NULL unless it is one word of visible ASCII. */
static const char *token_of(const char *authorization)
{
    if (!authorization || strncasecmp(authorization, BEARER, strlen(BEARER)) != 0)
        return NULL;

    const char *token = authorization + strlen(BEARER);

    token += strspn(token, " ");
    for (const char *c = token; *c; c++) {
        if (*c <= ' ' || *c > '~')
            return NULL;
    }
    return *token ? token : NULL;
}

struct verdict guard_judge(struct guard *guard, const struct ip_address *peer, const char *host,
                           const char *authorization, int64_t now_ms)
{
    const char *token = token_of(authorization);

    if (is_proxy(guard, peer))
        return (struct verdict){YES};
    /* A page from elsewhere can have its own name resolve to loopback, but not change its Host. */
    if (ip_address_is_loopback(peer) && !guard->token_on_loopback)
        return !host || host_is_local(host)
                   ? (struct verdict){YES}
                   : (struct verdict){FORBIDDEN,
                                      "on loopback the Host must be localhost or an address; "
                                      "with --require-token any name will do"};
    if (!token || !guard->ask)
        return (struct verdict){UNKNOWN,
                                "a Kubernetes token is needed, as 'Authorization: Bearer TOKEN'"};
    return judge_token(guard, token, now_ms);
}
