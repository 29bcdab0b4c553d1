/* Reads what a trusted proxy says of its client. */
#include "proto/peer.h"

#include <netinet/in.h>

Slice trusted_entry(const Request *request, const Peer *peer, const char *name) {
        for (size_t i = request->n_fields; peer->trusted && i > 0; i--) {
                const Field *field = &request->fields[i - 1];
                if (!slice_is((Slice){ field->name, field->name_length }, name))
                        continue;

                Slice list = { field->value, field->value_length };
                const char *comma = memrchr(list.data, ',', list.size);
                if (comma)
                        slice_take(&list, (size_t) (comma - list.data) + 1);
                return slice_trim(list);
        }
        return slice_of("");
}

/* Some load balancers write "192.0.2.1:4711" or "[2001:db8::1]:4711". */
static Slice without_port(Slice entry) {
        bool bracketed = entry.size > 0 && entry.data[0] == '[';
        slice_take(&entry, bracketed);
        const char *end = memchr(entry.data, bracketed ? ']' : ':', entry.size);
        Slice front = { entry.data, end ? (size_t) (end - entry.data) : 0 };
        return bracketed || is_ip_address(front, AF_INET) ? front : entry;
}

ClientAddress peer_client_address(const Peer *peer, const Request *request) {
        ClientAddress address = { "" };
        Slice entry = without_port(trusted_entry(request, peer, "X-Forwarded-For"));
        _Static_assert(sizeof(address.text) == INET6_ADDRSTRLEN, "it holds any IP address");
        if (is_ip_address(entry, AF_INET) || is_ip_address(entry, AF_INET6)) {
                memcpy(address.text, entry.data, entry.size);
                return address;
        }

        /* A proxy that cannot name its client is not the client. Apps trust the loopback address. */
        if ((peer->trusted && request_field(request, "X-Forwarded-For")) ||
            (!peer->local && !peer->address[0]))
                return (ClientAddress){ "0.0.0.0" };
        if (peer->local)
                return (ClientAddress){ "127.0.0.1" };
        _Static_assert(sizeof(address.text) == sizeof(peer->address), "both hold any IP address");
        memcpy(address.text, peer->address, sizeof(address.text));
        return address;
}
