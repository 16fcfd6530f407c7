#include "cli/visitors.h"

#include "cli/command.h"

struct guard *visitors_guard_new(const struct arguments *arguments, struct error *err)
{
    struct guard *guard =
        guard_new(&(struct guard_options){arguments_has(arguments, "require-token"),
                                          arguments_value(arguments, "trusted-proxies")},
                  err);

    if (!guard)
        error_wrap(err, "--trusted-proxies");
    return guard;
}

static void ask(void *vouching, const char *token, void *review)
{
    vouching_ask(vouching, token, review);
}

static void locate_api_server(void *guard, const struct doc *slice)
{
    guard_set_api_server(guard, slice);
}

static bool is_loopback(const struct listen_address *address)
{
    struct ip_address ip;

    return str_equal(address->host, "localhost") ||
           (ip_address_parse(address->host, &ip) && ip_address_is_loopback(&ip));
}

bool visitors_connect(const struct arguments *arguments, const struct listen_address *address,
                      struct event_base *loop, struct guard *guard, struct vouching **vouching,
                      struct error *err)
{
    if (is_loopback(address) && !arguments_has(arguments, "require-token"))
        return true;

    struct kube *kube = arguments_open_kube(arguments, err);
    struct vouching_listener listener = {
        guard_conclude, guard_trusts_api_server(guard) ? locate_api_server : NULL, guard};

    if (!kube)
        return false;
    *vouching = vouching_new_take(loop, kube, &listener);
    guard_set_reviewer(guard, ask, *vouching);
    return true;
}
