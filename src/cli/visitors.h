/* visitors.h - sets up the guard of `allot scheduler` from its flags. */
#pragma once

#include "cli/options.h"
#include "control/vouching.h"
#include "serve/guard.h"
#include "serve/listen.h"

#define VISITOR_OPTIONS                                                                            \
    {0, "require-token", NULL, "ask the dashboard's visitors for a token on loopback too"},        \
    {                                                                                              \
        0, "trusted-proxies", "RANGES", "who needs no token: apiserver, address ranges, or none",  \
            "apiserver"                                                                            \
    }

/* Fails on wrong usage. */
struct guard *visitors_guard_new(const struct arguments *arguments, struct error *err);
/* Lets the guard ask Kubernetes. Leaves `*vouching` alone if no visitor can need a token. */
bool visitors_connect(const struct arguments *arguments, const struct listen_address *address,
                      struct event_base *loop, struct guard *guard, struct vouching **vouching,
                      struct error *err);
