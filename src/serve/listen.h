/* listen.h - where a server listens. */
#pragma once

#include "base/error.h"

struct evconnlistener;
struct evhttp;

struct listen_address {
    char host[256];
    uint16_t port;
};

/* Reads HOST:PORT, [IPV6]:PORT, or :PORT for every IPv4 address. */
bool listen_address_parse(const char *text, struct listen_address *address, struct error *err);
/* NULL on failure. `http` owns the result. */
struct evconnlistener *listen_at(struct evhttp *http, const struct listen_address *address,
                                 struct error *err);
