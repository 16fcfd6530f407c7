/* health.h - /healthz and /readyz. They are answered on the scheduling loop, so an answer shows
 * that the loop turns. */
#pragma once

#include "base/error.h"

struct event_base;
struct health;

typedef bool (*health_ready_fn)(const void *context);

struct listen_address {
    char host[256];
    uint16_t port;
};

/* Reads HOST:PORT, [IPV6]:PORT, or :PORT for every IPv4 address. */
bool listen_address_parse(const char *text, struct listen_address *address, struct error *err);

struct health *health_listen(struct event_base *loop, const struct listen_address *address,
                             health_ready_fn ready, const void *context, struct error *err);
void health_free(struct health *health);
DEFINE_AUTO(health)
