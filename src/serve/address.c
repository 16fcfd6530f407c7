#include "serve/address.h"

#include "base/text.h"

#include <arpa/inet.h>
#include <strings.h>

enum {
    ADDRESS_BITS = 128,
    IPV4_BITS = 32
};

static struct ip_address map_ipv4(const struct in_addr *ipv4)
{
    struct ip_address address = {{[10] = 0xff, [11] = 0xff}};

    memcpy(address.bytes + 12, ipv4, sizeof(*ipv4));
    return address;
}

bool ip_address_parse(const char *text, struct ip_address *address)
{
    struct in_addr ipv4;

    if (inet_pton(AF_INET, text, &ipv4) != 1)
        return inet_pton(AF_INET6, text, address->bytes) == 1;
    *address = map_ipv4(&ipv4);
    return true;
}

bool ip_address_of_socket(const struct sockaddr *socket, struct ip_address *address)
{
    if (socket && socket->sa_family == AF_INET)
        *address = map_ipv4(&((const struct sockaddr_in *)socket)->sin_addr);
    else if (socket && socket->sa_family == AF_INET6)
        memcpy(address->bytes, &((const struct sockaddr_in6 *)socket)->sin6_addr, sizeof(*address));
    else
        return false;
    return true;
}

bool ip_address_is_loopback(const struct ip_address *address)
{
    static const struct ip_range ipv4 = {{{[10] = 0xff, [11] = 0xff, [12] = 127}}, 104},
                                 ipv6 = {{{[15] = 1}}, ADDRESS_BITS};

    return ip_range_has(&ipv4, address) || ip_range_has(&ipv6, address);
}

bool ip_range_parse(const char *text, struct ip_range *range, struct error *err)
{
    AUTO_FREE char *address = xstrdup(text);
    char *slash = strchr(address, '/');
    int64_t width = strchr(address, ':') ? ADDRESS_BITS : IPV4_BITS, bits = width;

    if (slash)
        *slash = '\0';
    if (!ip_address_parse(address, &range->first) ||
        (slash && (!str_to_int64(slash + 1, &bits) || bits < 0 || bits > width)))
        return error_set(err, "expected an address or a range, such as 10.0.0.0/28, got '%.64s'",
                         text);
    range->bits = (int)(ADDRESS_BITS - width + bits);
    return true;
}

bool ip_range_has(const struct ip_range *range, const struct ip_address *address)
{
    size_t whole = (size_t)range->bits / 8;
    int rest = range->bits % 8;

    return memcmp(range->first.bytes, address->bytes, whole) == 0 &&
           (!rest || (range->first.bytes[whole] ^ address->bytes[whole]) >> (8 - rest) == 0);
}

bool host_is_local(const char *host)
{
    AUTO_FREE char *copy = xstrdup(host);
    char *name = copy + (*copy == '[');
    char *end = name + strcspn(name, *copy == '[' ? "]" : ":");
    const char *port = end + (*end == ']');
    struct ip_address address;

    if (*port && (*port != ':' || port[1 + strspn(port + 1, "0123456789")]))
        return false;
    *end = '\0';
    return strcasecmp(name, "localhost") == 0 || ip_address_parse(name, &address);
}
