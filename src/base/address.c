/* Socket addresses and IP networks as people write them. */
#include "base/address.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>

#include "base/value.h"

enum {
        IPV6_BITS = 128,
        IPV4_BITS = 32,
        IPV4_OFFSET = 12, /* of an IPv4 address in its mapped form */
};

static const uint8_t mapped_prefix[IPV4_OFFSET] = { [10] = 0xff, [11] = 0xff };

static int address_parse_local(const char *text, Address *address, Error *error) {
        bool abstract = text[0] == '@';
        size_t length = strlen(text);
        size_t limit = sizeof(address->local.sun_path) - 1;
        if (abstract && length == 1)
                return error_set(error, -EINVAL, "the address @ has no name; write @NAME");
        if (length - abstract > limit)
                return error_set(
                        error, -ENAMETOOLONG,
                        "the socket path %s is too long: %zu bytes, of at most %zu; choose a shorter one",
                        text, length - abstract, limit);

        *address = (Address){ .local.sun_family = AF_UNIX };
        memcpy(address->local.sun_path + abstract, text + abstract, length - abstract);
        address->length = (socklen_t) (offsetof(struct sockaddr_un, sun_path) + length + !abstract);
        return 0;
}

static int address_resolve(const char *host, const char *port, int flags, Address *address, Error *error) {
        const struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV | flags };
        struct addrinfo *found = NULL;
        int r = getaddrinfo(host, port, &hints, &found);
        if (r != 0)
                return error_set(error, -EADDRNOTAVAIL, "cannot resolve the host %s: %s", host,
                                 gai_strerror(r));

        /* A name such as localhost may have both kinds, and most servers bind only the IPv4 one. */
        const struct addrinfo *chosen = found;
        while (chosen->ai_next && chosen->ai_family != AF_INET)
                chosen = chosen->ai_next;
        if (chosen->ai_family != AF_INET)
                chosen = found;
        *address = (Address){ .length = chosen->ai_addrlen };
        memcpy(&address->storage, chosen->ai_addr, chosen->ai_addrlen);
        freeaddrinfo(found);
        return 0;
}

static int address_parse_inet(const char *text, int flags, Address *address, Error *error) {
        const char *port = strrchr(text, ':') + 1;
        uint64_t number = 0;
        if (parse_number(port, &number) < 0 || number > UINT16_MAX)
                return error_set(error, -EINVAL,
                                 "the address %s needs a port from 0 to 65535 after the colon", text);

        size_t length = (size_t) (port - 1 - text);
        if (length == 0)
                return error_set(error, -EINVAL, "the address %s has no host; write 127.0.0.1%s", text, text);
        bool bracketed = text[0] == '[' && text[length - 1] == ']';
        if (!bracketed && memchr(text, ':', length))
                return error_set(error, -EINVAL, "the address %s needs brackets, as in [::1]:8080", text);

        CLEANUP(freep) char *host = bracketed ? strndup(text + 1, length - 2) : strndup(text, length);
        if (!host)
                return error_set(error, -ENOMEM, "%m");
        return address_resolve(host, port, flags, address, error);
}

static int address_parse_any(const char *text, int flags, Address *address, Error *error) {
        if (text[strspn(text, "0123456789")] == '\0')
                return error_set(error, -EINVAL, "\"%s\" is not an address; write /PATH, @NAME or HOST:PORT",
                                 text);
        if (after_prefix(text, "unix:/") || strstr(text, "://"))
                return error_set(error, -EINVAL,
                                 "the address %s has a scheme; write only /PATH, @NAME or HOST:PORT", text);
        if (text[0] == '@' || strchr(text, '/') || !strchr(text, ':'))
                return address_parse_local(text, address, error);
        return address_parse_inet(text, flags, address, error);
}

int address_parse(const char *text, Address *address, Error *error) {
        return address_parse_any(text, 0, address, error);
}

int address_parse_numeric(const char *text, Address *address, Error *error) {
        return address_parse_any(text, AI_NUMERICHOST, address, error);
}

bool address_is_abstract(const Address *address) {
        return address->any.sa_family == AF_UNIX &&
               address->length > offsetof(struct sockaddr_un, sun_path) && address->local.sun_path[0] == '\0';
}

AddressText address_format(const Address *address) {
        AddressText out = { "(unnamed)" };
        const size_t path_offset = offsetof(struct sockaddr_un, sun_path);
        char host[INET6_ADDRSTRLEN + 16];
        char port[8];

        if (address->any.sa_family == AF_UNIX && address->length > path_offset) {
                bool abstract = address_is_abstract(address);
                size_t length = MIN(address->length - path_offset, sizeof(address->local.sun_path));
                (void) snprintf(out.text, sizeof(out.text), "%s%.*s", abstract ? "@" : "",
                                (int) (length - abstract), address->local.sun_path + abstract);
        } else if (address->any.sa_family != AF_UNIX &&
                   getnameinfo(&address->any, address->length, host, sizeof(host), port, sizeof(port),
                               NI_NUMERICHOST | NI_NUMERICSERV) == 0) {
                bool brackets = address->any.sa_family == AF_INET6;
                (void) snprintf(out.text, sizeof(out.text), brackets ? "[%s]:%s" : "%s:%s", host, port);
        }
        return out;
}

int network_parse(const char *text, Network *network) {
        char host[INET6_ADDRSTRLEN] = "";
        size_t length = strcspn(text, "/");
        if (length >= sizeof(host))
                return -EINVAL;
        memcpy(host, text, length);

        Network parsed = { 0 };
        uint64_t bits = IPV6_BITS;
        if (inet_pton(AF_INET, host, parsed.bytes + IPV4_OFFSET) == 1) {
                memcpy(parsed.bytes, mapped_prefix, IPV4_OFFSET);
                bits = IPV4_BITS;
        } else if (inet_pton(AF_INET6, host, parsed.bytes) != 1)
                return -EINVAL;

        uint64_t prefix = bits;
        if (text[length] == '/' && (parse_number(text + length + 1, &prefix) < 0 || prefix > bits))
                return -EINVAL;
        parsed.prefix = (unsigned) (IPV6_BITS - bits + prefix);
        *network = parsed;
        return 0;
}

AddressText network_format(const Network *network) {
        bool ipv4 = memcmp(network->bytes, mapped_prefix, IPV4_OFFSET) == 0 &&
                    network->prefix >= IPV6_BITS - IPV4_BITS;
        char host[INET6_ADDRSTRLEN] = "";
        inet_ntop(ipv4 ? AF_INET : AF_INET6, network->bytes + (ipv4 ? IPV4_OFFSET : 0), host, sizeof(host));

        AddressText out;
        (void) snprintf(out.text, sizeof(out.text), "%s/%u", host,
                        network->prefix - (ipv4 ? IPV6_BITS - IPV4_BITS : 0));
        return out;
}

bool network_contains(const Network *network, const Address *address) {
        uint8_t bytes[sizeof(network->bytes)];
        if (address->any.sa_family == AF_INET) {
                memcpy(bytes, mapped_prefix, IPV4_OFFSET);
                memcpy(bytes + IPV4_OFFSET, &((const struct sockaddr_in *) &address->storage)->sin_addr,
                       sizeof(struct in_addr));
        } else if (address->any.sa_family == AF_INET6)
                memcpy(bytes, &((const struct sockaddr_in6 *) &address->storage)->sin6_addr, sizeof(bytes));
        else
                return false;

        size_t whole = network->prefix / 8;
        unsigned rest = network->prefix % 8;
        return memcmp(bytes, network->bytes, whole) == 0 &&
               (rest == 0 || (bytes[whole] ^ network->bytes[whole]) >> (8 - rest) == 0);
}

bool address_is_loopback(const Address *address) {
        Network four, six;
        return network_parse("127.0.0.0/8", &four) == 0 && network_parse("::1", &six) == 0 &&
               (network_contains(&four, address) || network_contains(&six, address));
}
