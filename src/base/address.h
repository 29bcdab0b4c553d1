/* Socket addresses as people write them: /path, @abstract or HOST:PORT. */
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include "base/error.h"

typedef struct Address {
        union {
                struct sockaddr any;
                struct sockaddr_un local;
                struct sockaddr_storage storage;
        };
        socklen_t length;
} Address;

typedef struct AddressText {
        char text[128];
} AddressText;

/* A relative path stays relative. A host name is resolved here, which may wait for the resolver. */
int address_parse(const char *text, Address *address, Error *error);
int address_parse_numeric(const char *text, Address *address, Error *error); /* refuses a host name */
AddressText address_format(const Address *address);
bool address_is_abstract(const Address *address);
bool address_is_loopback(const Address *address);

/* An IP address with a prefix length: "10.0.0.0/8", "::1". IPv4 is held in its IPv6-mapped form. */
typedef struct Network {
        uint8_t bytes[16];
        unsigned prefix;
} Network;

int network_parse(const char *text, Network *network);
AddressText network_format(const Network *network);
bool network_contains(const Network *network, const Address *address);
