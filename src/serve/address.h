/* address.h - IP addresses and ranges of them. An IPv4 address is kept as the IPv6 address that it
 * maps to, so that a peer is judged alike whichever socket it came to. */
#pragma once

#include "base/error.h"

struct sockaddr;

struct ip_address {
    uint8_t bytes[16];
};

struct ip_range {
    struct ip_address first;
    int bits;
};

bool ip_address_parse(const char *text, struct ip_address *address);
/* False for NULL, and for any other family than IPv4 and IPv6. */
bool ip_address_of_socket(const struct sockaddr *socket, struct ip_address *address);
bool ip_address_is_loopback(const struct ip_address *address);

/* Reads ADDRESS/BITS, or one address. */
bool ip_range_parse(const char *text, struct ip_range *range, struct error *err);
bool ip_range_has(const struct ip_range *range, const struct ip_address *address);

/* Whether a Host header names this machine in a way that no outside DNS can: as localhost, or by an
 * address. */
bool host_is_local(const char *host);
