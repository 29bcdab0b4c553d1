/* The BPF programs that decide who reaches a service's ports, and where a container's loopback leads. */
#include "cli/host/ports.h"

#include <arpa/inet.h>
#include <assert.h>
#include <linux/if_ether.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>

#include "cli/host/bpf.h"
#include "cli/host/cgroups.h"

#define FILTER_NAME "lull_ports_in"
#define PACKET(field) ((int) offsetof(struct __sk_buff, field))
#define SOCKET(field) ((int) offsetof(struct bpf_sock, field))
#define TARGET(field) ((int) offsetof(struct bpf_sock_addr, field))

/* Places on the stack. A program has either a Peer or a tuple at its end. */
#define PEER(field) ((int) offsetof(Peer, field) - (int) sizeof(Peer))
#define TUPLE_SPACE 16
#define TUPLE(field) ((int) offsetof(struct bpf_sock_tuple, ipv4.field) - TUPLE_SPACE)

/* Someone to whom an unconnected UDP socket has written, and who may therefore answer. */
typedef struct Peer {
        uint64_t socket;
        uint8_t address[sizeof(struct in6_addr)];
        uint16_t port;
        uint8_t padding[6];
} Peer;

enum {
        PEERS_MAX = 2048,
        LOOPBACK_INTERFACE = 1,
        VERDICT_DROP = 0,
        VERDICT_PASS = 1,
};

enum {
        LABEL_PASS,
        LABEL_DROP,
        LABEL_TAGGED,
        LABEL_IPV6,
        LABEL_PORT,
        LABEL_UNHEARD,
};

static const Register context = KEPT_1;

/* Where a packet names the other side. */
typedef struct Direction {
        int ipv4_address, ipv6_address, port;
} Direction;

static const Direction outgoing = {
        offsetof(struct iphdr, daddr),
        offsetof(struct ip6_hdr, ip6_dst),
        offsetof(struct udphdr, dest),
};
static const Direction incoming = {
        offsetof(struct iphdr, saddr),
        offsetof(struct ip6_hdr, ip6_src),
        offsetof(struct udphdr, source),
};

/* The tag is a packet's priority. That means nothing on loopback, never comes from another network, and takes
 * CAP_NET_ADMIN to set above 6. A mark would do too, but firewalls act on marks. */
static int32_t tag_of(const char *service) {
        static const uint32_t high_bit = UINT32_C(1) << 30;
        return (int32_t) (high_bit | text_hash(service) % high_bit);
}

/* Leaves the packet's socket in RESULT. */
static void emit_find_socket(Program *program) {
        emit_load(program, BPF_DW, ARGUMENT_1, context, PACKET(sk));
        emit_jump_if_null(program, ARGUMENT_1, LABEL_PASS);
        emit_call(program, BPF_FUNC_sk_fullsock);
        emit_jump_if_null(program, RESULT, LABEL_PASS);
}

/* Any other socket in RESULT hears only from a peer that it has chosen or accepted. */
static void emit_pass_unless_unconnected_udp(Program *program) {
        emit_load(program, BPF_W, ARGUMENT_1, RESULT, SOCKET(type));
        emit_jump_if(program, ARGUMENT_1, BPF_JNE, SOCK_DGRAM, LABEL_PASS);
        emit_load(program, BPF_W, ARGUMENT_1, RESULT, SOCKET(protocol));
        emit_jump_if(program, ARGUMENT_1, BPF_JEQ, IPPROTO_ICMP, LABEL_PASS);
        emit_jump_if(program, ARGUMENT_1, BPF_JEQ, IPPROTO_ICMPV6, LABEL_PASS);
        emit_load(program, BPF_W, ARGUMENT_1, RESULT, SOCKET(state));
        emit_jump_if(program, ARGUMENT_1, BPF_JEQ, BPF_TCP_ESTABLISHED, LABEL_PASS);
}

/* Copies to the stack from the packet, at the offset that is in ARGUMENT_2. */
static void emit_read_packet(Program *program, int place, int size) {
        emit_copy(program, ARGUMENT_1, context);
        emit_stack_address(program, ARGUMENT_3, place);
        emit_set(program, ARGUMENT_4, size);
        emit_call(program, BPF_FUNC_skb_load_bytes);
}

/* Leaves the map and the packet's Peer as the first two arguments of a call. */
static void emit_describe_peer(Program *program, const Direction *direction, int peers) {
        static const int header_words_mask = 0x0f;
        emit_clear_stack(program, sizeof(Peer));
        emit_copy(program, ARGUMENT_1, context);
        emit_call(program, BPF_FUNC_get_socket_cookie);
        emit_store(program, BPF_DW, FRAME, PEER(socket), RESULT);
        emit_load(program, BPF_W, ARGUMENT_1, context, PACKET(protocol));
        emit_jump_if(program, ARGUMENT_1, BPF_JEQ, htons(ETH_P_IPV6), LABEL_IPV6);

        emit_set(program, ARGUMENT_2, direction->ipv4_address);
        emit_read_packet(program, PEER(address), sizeof(struct in_addr));

        /* The first byte has the header's length. It lies where the port will. */
        emit_set(program, ARGUMENT_2, 0);
        emit_read_packet(program, PEER(port), 1);
        emit_load(program, BPF_B, ARGUMENT_2, FRAME, PEER(port));
        emit_compute(program, BPF_AND, ARGUMENT_2, header_words_mask);
        emit_compute(program, BPF_MUL, ARGUMENT_2, sizeof(uint32_t));
        emit_jump(program, LABEL_PORT);

        emit_label(program, LABEL_IPV6);
        emit_set(program, ARGUMENT_2, direction->ipv6_address);
        emit_read_packet(program, PEER(address), sizeof(struct in6_addr));
        emit_set(program, ARGUMENT_2, sizeof(struct ip6_hdr));

        emit_label(program, LABEL_PORT);
        emit_compute(program, BPF_ADD, ARGUMENT_2, direction->port);
        emit_read_packet(program, PEER(port), sizeof(uint16_t));
        emit_map(program, ARGUMENT_1, peers);
        emit_stack_address(program, ARGUMENT_2, PEER(socket));
}

static int attach_tagging(int cgroup, int32_t tag, int peers, Error *error) {
        Program *program =
                &(Program){ "lull_ports_out", BPF_PROG_TYPE_CGROUP_SKB, .hook = BPF_CGROUP_INET_EGRESS };
        emit_copy(program, context, ARGUMENT_1);
        emit_load(program, BPF_W, RESULT, context, PACKET(ifindex));
        emit_jump_if(program, RESULT, BPF_JNE, LOOPBACK_INTERFACE, LABEL_TAGGED);
        emit_set(program, RESULT, tag);
        emit_store(program, BPF_W, context, PACKET(priority), RESULT);

        emit_label(program, LABEL_TAGGED);
        emit_find_socket(program);
        emit_pass_unless_unconnected_udp(program);
        emit_describe_peer(program, &outgoing, peers);
        emit_copy(program, ARGUMENT_3, ARGUMENT_2); /* any byte serves as the value */
        emit_set(program, ARGUMENT_4, BPF_ANY);
        emit_call(program, BPF_FUNC_map_update_elem);

        emit_label(program, LABEL_PASS);
        emit_return(program, VERDICT_PASS);
        return program_attach(program, cgroup, error);
}

static int attach_filter(int cgroup, int32_t tag, int peers, Error *error) {
        Program *program =
                &(Program){ FILTER_NAME, BPF_PROG_TYPE_CGROUP_SKB, .hook = BPF_CGROUP_INET_INGRESS };
        emit_copy(program, context, ARGUMENT_1);
        emit_load(program, BPF_W, RESULT, context, PACKET(priority));
        emit_jump_if(program, RESULT, BPF_JEQ, (uint32_t) tag, LABEL_PASS);

        emit_find_socket(program);
        emit_load(program, BPF_W, ARGUMENT_1, RESULT, SOCKET(state));
        emit_jump_if(program, ARGUMENT_1, BPF_JEQ, BPF_TCP_LISTEN, LABEL_DROP);
        emit_pass_unless_unconnected_udp(program);
        emit_describe_peer(program, &incoming, peers);
        emit_call(program, BPF_FUNC_map_lookup_elem);
        emit_jump_if_null(program, RESULT, LABEL_DROP);

        emit_label(program, LABEL_PASS);
        emit_return(program, VERDICT_PASS);
        emit_label(program, LABEL_DROP);
        emit_return(program, VERDICT_DROP);
        return program_attach(program, cgroup, error);
}

bool ports_are_closed(int cgroup) {
        return program_is_attached(FILTER_NAME, BPF_CGROUP_INET_INGRESS, cgroup) > 0;
}

static bool host_can_filter(int cgroup) {
        CLEANUP(closep) int map = map_make_recent(sizeof(Peer), 1);
        if (map == -EPERM || map == -EACCES || map == -ENOSYS)
                return false;
        int r = program_is_attached(NULL, BPF_CGROUP_INET_INGRESS, cgroup);
        return r != -EINVAL && r != -EPERM;
}

#define HOST_OBSTACLE "this host lets not even root attach a BPF filter to a cgroup"

const char *ports_find_obstacle(bool user) {
        if (user)
                return "a user's systemd cannot filter what reaches a service";
        CLEANUP(closep) int top = cgroup_open("/");
        return geteuid() == 0 && !host_can_filter(top) ? HOST_OBSTACLE : NULL;
}

int ports_close(int cgroup, const char *service, Error *error) {
        /* A cgroup outlives its unit's stop if a process cannot be killed. */
        if (ports_are_closed(cgroup))
                return 0;

        CLEANUP(closep) int peers = map_make_recent(sizeof(Peer), PEERS_MAX);
        int r = peers < 0 ? error_set(error, peers, "cannot make a BPF map: %m") : 0;
        if (r >= 0)
                r = attach_tagging(cgroup, tag_of(service), peers, error);
        if (r >= 0)
                r = attach_filter(cgroup, tag_of(service), peers, error);
        if (r < 0 && geteuid() == 0 && !host_can_filter(cgroup))
                return error_set(error, -EOPNOTSUPP, HOST_OBSTACLE);
        return r;
}

/* Goes on only if the word of the target's address at this offset has that value. */
static void emit_expect_word(Program *program, int offset, uint32_t value) {
        emit_load(program, BPF_W, RESULT, context, offset);
        emit_jump_if(program, RESULT, BPF_JNE, htonl(value), LABEL_PASS);
}

/* Java reaches IPv4 through IPv6 sockets, as ::ffff:127.0.0.1. */
static int attach_fallback(int cgroup, enum bpf_attach_type hook, struct in_addr host, uint16_t own_port,
                           Error *error) {
        Program *program = &(Program){ "lull_loopback", BPF_PROG_TYPE_CGROUP_SOCK_ADDR, .hook = hook };
        int address = TARGET(user_ip4);
        emit_copy(program, context, ARGUMENT_1);
        if (hook == BPF_CGROUP_INET6_CONNECT) {
                emit_expect_word(program, TARGET(user_ip6[0]), 0);
                emit_expect_word(program, TARGET(user_ip6[1]), 0);
                emit_expect_word(program, TARGET(user_ip6[2]), UINT16_MAX);
                address = TARGET(user_ip6[3]);
        }
        emit_expect_word(program, address, INADDR_LOOPBACK);
        emit_clear_stack(program, TUPLE_SPACE);
        emit_store(program, BPF_W, FRAME, TUPLE(daddr), RESULT);
        emit_load(program, BPF_W, RESULT, context, TARGET(protocol));
        emit_jump_if(program, RESULT, BPF_JNE, IPPROTO_TCP, LABEL_PASS);
        emit_load(program, BPF_W, RESULT, context, TARGET(user_port));
        emit_jump_if(program, RESULT, BPF_JEQ, htons(own_port), LABEL_PASS);
        emit_store(program, BPF_H, FRAME, TUPLE(dport), RESULT);

        emit_copy(program, ARGUMENT_1, context);
        emit_stack_address(program, ARGUMENT_2, TUPLE(saddr));
        emit_set(program, ARGUMENT_3, sizeof((struct bpf_sock_tuple){ 0 }.ipv4));
        emit_set(program, ARGUMENT_4, BPF_F_CURRENT_NETNS);
        emit_set(program, ARGUMENT_5, 0);
        emit_call(program, BPF_FUNC_sk_lookup_tcp);
        emit_jump_if_null(program, RESULT, LABEL_UNHEARD);
        emit_copy(program, ARGUMENT_1, RESULT);
        emit_call(program, BPF_FUNC_sk_release);
        emit_jump(program, LABEL_PASS);

        emit_label(program, LABEL_UNHEARD);
        emit_set(program, RESULT, (int32_t) host.s_addr);
        emit_store(program, BPF_W, context, address, RESULT);
        emit_label(program, LABEL_PASS);
        emit_return(program, VERDICT_PASS);
        return program_attach(program, cgroup, error);
}

int ports_fall_back_to_host(int cgroup, const char *host, uint16_t own_port, Error *error) {
        struct in_addr address = { inet_addr(host) };
        assert(address.s_addr != INADDR_NONE);
        int r = attach_fallback(cgroup, BPF_CGROUP_INET4_CONNECT, address, own_port, error);
        return r < 0 ? r : attach_fallback(cgroup, BPF_CGROUP_INET6_CONNECT, address, own_port, error);
}
