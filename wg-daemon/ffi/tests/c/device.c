// The functions of wgdaemon.h: a hub and its spokes, bad arguments, and several threads.
// Host N is 10.0.0.N inside the tunnel and 192.0.2.N:N outside. The hub is host 1.

#include <pthread.h>

#include "check.h"
#include "wgdaemon.h"
#include "wireguard_ffi.h"

enum { HUB = 1, FIRST_SPOKE = 2, SPOKES = 4, HOSTS = FIRST_SPOKE + SPOKES, ROUNDS = 50 };

struct batch {
    wgd_buffer buffers[SPOKES];
    uint8_t bytes[SPOKES][ROOM];
};

static wgd_device *hosts[HOSTS];
// The packets that each host has got by way of settle().
static int delivered[HOSTS];

static wgd_buffer *empty(struct batch *batch)
{
    for (int i = 0; i < SPOKES; i++) {
        batch->buffers[i] = (wgd_buffer){.data = batch->bytes[i], .capacity = ROOM};
    }
    return batch->buffers;
}

static void put_packet(wgd_buffer *buffer, int from, int to)
{
    buffer->len = 100 + to;
    ipv4_packet(buffer->data, buffer->len, from, to, from);
}

static wgd_endpoint endpoint_of(int host)
{
    return (wgd_endpoint){.remote_family = 4, .remote_ip = {192, 0, 2, host}, .remote_port = host};
}

// Gives a datagram of host `from` to the host that it is addressed to, and returns the output.
static wgd_buffer carry(int from, wgd_buffer datagram, struct batch *out)
{
    int to = datagram.endpoint.remote_port;
    CHECK(datagram.kind == WGD_DATAGRAM && datagram.endpoint.remote_ip[3] == to);
    datagram.endpoint = endpoint_of(from);
    CHECK(wgd_device_receive(hosts[to], &datagram, empty(out), 1) >= 0);
    return out->buffers[0];
}

// Polls every host, and carries what it sends, until none has more to say.
static void settle(void)
{
    for (bool busy = true; busy;) {
        busy = false;
        for (int host = HUB; host < HOSTS; host++) {
            struct batch sent, received;
            int64_t timeout;
            int count = wgd_device_poll(hosts[host], empty(&sent), SPOKES, &timeout);
            CHECK(count >= 0);
            busy |= count > 0 || timeout == 0;
            for (int i = 0; i < count; i++) {
                int to = sent.buffers[i].endpoint.remote_port;
                delivered[to] += carry(host, sent.buffers[i], &received).kind == WGD_PACKET;
            }
        }
    }
}

static int set(int host, const char *text, wgd_config_result *result)
{
    return wgd_device_set(hosts[host], text, strlen(text), result);
}

static void set_with_key(int host, const char *name, struct x25519_key key, const char *more)
{
    char text[400];
    const char *hex = x25519_key_to_hex(key);
    snprintf(text, sizeof text, "%s=%s\r\n%s", name, hex, more);
    x25519_key_to_str_free(hex);
    CHECK(set(host, text, NULL) >= 0);
}

static uint64_t drops(int host, const char *reason)
{
    uint64_t count = 0;
    CHECK(wgd_device_drops(hosts[host], reason, &count) == WGD_OK);
    return count;
}

static void build_network(void)
{
    struct x25519_key keys[HOSTS];
    for (int host = HUB; host < HOSTS; host++) {
        hosts[host] = wgd_device_new();
        keys[host] = x25519_secret_key();
        set_with_key(host, "private_key", keys[host], "");
        CHECK(wgd_device_set_up(hosts[host], true) >= 0);
    }
    for (int spoke = FIRST_SPOKE; spoke < HOSTS; spoke++) {
        char lines[100];
        snprintf(lines, sizeof lines, "allowed_ip=10.0.0.%d/32\nname=spoke %d\n\n", spoke, spoke);
        set_with_key(HUB, "public_key", x25519_public_key(keys[spoke]), lines);
        set_with_key(spoke, "public_key", x25519_public_key(keys[HUB]),
                     "allowed_ip=10.0.0.0/24\nendpoint=192.0.2.1:1");
    }
}

static void first_packets_wait_for_the_handshake(void)
{
    struct batch in, out;
    int64_t timeout;
    for (int spoke = FIRST_SPOKE; spoke < HOSTS; spoke++) {
        CHECK(wgd_device_poll(hosts[spoke], empty(&out), SPOKES, &timeout) == 0 && timeout == -1);
        put_packet(empty(&in), spoke, HUB);
        CHECK(wgd_device_send(hosts[spoke], in.buffers, out.buffers, 1) == WGD_POLL);
        CHECK(out.buffers[0].kind == WGD_NOTHING);
        out.buffers[0].capacity = 147;
        CHECK(wgd_device_poll(hosts[spoke], out.buffers, 1, &timeout) == WGD_ENOBUFS);
        CHECK(out.buffers[0].len == 148);
    }
    settle();
    CHECK(delivered[HUB] == SPOKES);
    CHECK(wgd_device_poll(hosts[HUB], empty(&out), SPOKES, &timeout) == 0 && timeout > 0);

    wgd_event event;
    int connected = 0;
    while (wgd_device_next_event(hosts[HUB], &event) == 1) {
        connected += event.level == WGD_INFO && strstr(event.text, "\") connected from 192.0.2.");
    }
    CHECK(connected == SPOKES);
}

// One batch from the hub has a packet for every spoke, and one batch brings their answers.
static void *exchange_batches(void *unused)
{
    for (int round = 0; round < ROUNDS; round++) {
        struct batch packets, sealed, answers, opened;
        empty(&packets);
        empty(&answers);
        for (int i = 0; i < SPOKES; i++) {
            put_packet(&packets.buffers[i], HUB, FIRST_SPOKE + i);
        }
        CHECK(wgd_device_send(hosts[HUB], packets.buffers, empty(&sealed), SPOKES) >= 0);
        for (int i = 0; i < SPOKES; i++) {
            int spoke = FIRST_SPOKE + i;
            wgd_buffer got = carry(HUB, sealed.buffers[i], &opened);
            CHECK(got.kind == WGD_PACKET && got.len == packets.buffers[i].len);
            CHECK(memcmp(got.data, packets.bytes[i], got.len) == 0);
            put_packet(&packets.buffers[i], spoke, HUB);
            CHECK(wgd_device_send(hosts[spoke], &packets.buffers[i], &answers.buffers[i], 1) >= 0);
            answers.buffers[i].endpoint = endpoint_of(spoke);
        }
        CHECK(wgd_device_receive(hosts[HUB], answers.buffers, empty(&opened), SPOKES) >= 0);
        for (int i = 0; i < SPOKES; i++) {
            CHECK(opened.buffers[i].kind == WGD_PACKET && opened.bytes[i][15] == FIRST_SPOKE + i);
        }
        CHECK(set(HUB, "fwmark=1", NULL) >= 0);
    }
    return unused;
}

static void threads_share_the_devices(void)
{
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) {
        CHECK(pthread_create(&threads[i], NULL, exchange_batches, NULL) == 0);
    }
    for (int i = 0; i < 3; i++) {
        CHECK(pthread_join(threads[i], NULL) == 0);
    }
}

static void bad_traffic_is_dropped_and_counted(void)
{
    struct batch in, sealed, out;
    put_packet(empty(&in), HUB, 99);
    in.buffers[1].len = 1;
    in.bytes[1][0] = 0;
    CHECK(wgd_device_send(hosts[HUB], in.buffers, empty(&out), 2) >= 0);
    CHECK(out.buffers[0].kind == WGD_PACKET && out.bytes[0][9] == 1 /* ICMP */);
    CHECK(out.buffers[1].kind == WGD_DROPPED);
    CHECK(drops(HUB, "no_route") == 1 && drops(HUB, "bad_packet") == 1);

    put_packet(in.buffers, FIRST_SPOKE + 1, HUB);
    CHECK(wgd_device_send(hosts[FIRST_SPOKE], in.buffers, empty(&sealed), 1) >= 0);
    CHECK(carry(FIRST_SPOKE, sealed.buffers[0], &out).kind == WGD_DROPPED);
    CHECK(carry(FIRST_SPOKE, sealed.buffers[0], &out).kind == WGD_DROPPED);
    CHECK(drops(HUB, "source_not_allowed") == 1 && drops(HUB, "replay") == 1);
}

static void answers_follow_a_peer_to_its_new_path(void)
{
    const wgd_endpoint moved = {.remote_family = 6,
                                .remote_ip = {0xfe, 0x80, [15] = 7},
                                .remote_zone = 3,
                                .remote_port = 9,
                                .local_family = 6,
                                .local_ip = {0xfe, 0x80, [15] = 1},
                                .local_interface = 3};
    struct batch in, sealed, out;
    put_packet(empty(&in), FIRST_SPOKE, HUB);
    CHECK(wgd_device_send(hosts[FIRST_SPOKE], in.buffers, empty(&sealed), 1) >= 0);
    sealed.buffers[0].endpoint = moved;
    CHECK(wgd_device_receive(hosts[HUB], sealed.buffers, empty(&out), 1) >= 0);
    put_packet(in.buffers, HUB, FIRST_SPOKE);
    in.bytes[0][1] = 0xba;
    CHECK(wgd_device_set_mtu(hosts[HUB], 105) == WGD_OK);
    CHECK(wgd_device_send(hosts[HUB], in.buffers, empty(&out), 1) >= 0);
    CHECK(memcmp(&out.buffers[0].endpoint, &moved, sizeof moved) == 0);
    CHECK(out.buffers[0].traffic_class == 2 && out.buffers[0].len == 105 + 32);

    wgd_endpoint in_use[SPOKES];
    size_t count;
    int found = 0;
    CHECK(wgd_device_endpoints(hosts[HUB], in_use, 1, &count) == WGD_ENOBUFS && count == SPOKES);
    CHECK(wgd_device_endpoints(hosts[HUB], in_use, SPOKES, &count) == WGD_OK);
    for (int i = 0; i < SPOKES; i++) {
        found += memcmp(&in_use[i], &moved, sizeof moved) == 0;
    }
    CHECK(found == 1);
}

static void configuration_is_all_or_nothing(void)
{
    wgd_config_result result;
    CHECK(set(HUB, "replace_peers=true\nprivate_key=12", &result) == WGD_EINVAL);
    CHECK(result.error_line == 2 && strcmp(result.error, "a key is 64 hexadecimal digits") == 0);
    CHECK(set(HUB, "replace_peers=true\n\nfwmark=1", &result) == WGD_EINVAL &&
          result.error_line == 3);
    CHECK(set(HUB, "replace_peers", &result) == WGD_EPROTO);
    const char *unapplied =
        "listen_port=7\nreplace_peers=true\npublic_key=" BOB_PUBLIC "\nendpoint=[fe80::1%lo]:1";
    CHECK(wgd_config_check(unapplied, strlen(unapplied), &result) == WGD_OK);
    CHECK(result.listen_port == 7 && result.fwmark == -1 && result.error[0] == 0);
    CHECK(wgd_device_set_socket(hosts[HUB], 7, 8) == WGD_OK);

    size_t len = 0;
    CHECK(wgd_device_get(hosts[HUB], NULL, 0, &len) == WGD_ENOBUFS);
    char *text = calloc(len + 1, 1);
    CHECK(text && wgd_device_get(hosts[HUB], text, len - 1, &len) == WGD_ENOBUFS && text[0] == 0);
    CHECK(wgd_device_get(hosts[HUB], text, len, &len) == WGD_OK && strlen(text) == len);
    CHECK(strstr(text, "\nlisten_port=7\nfwmark=8\npublic_key="));
    CHECK(strstr(text, "\nname=spoke 5\nallowed_ip=10.0.0.5/32\n"));
    free(text);
}

static void bad_arguments_change_nothing(void)
{
    const wgd_device *hub = hosts[HUB];
    struct batch in, out;
    size_t len;
    int64_t timeout;
    uint64_t count;
    wgd_event event;
    put_packet(empty(&in), HUB, 99);
    put_packet(&in.buffers[1], HUB, 99);
    empty(&out);
    const int results[] = {
        wgd_device_set(NULL, "", 0, NULL),
        wgd_device_set(hub, NULL, 1, NULL),
        wgd_config_check(NULL, 1, NULL),
        wgd_device_get(NULL, NULL, 0, &len),
        wgd_device_get(hub, NULL, 1, &len),
        wgd_device_get(hub, NULL, 0, NULL),
        wgd_device_endpoints(NULL, NULL, 0, &len),
        wgd_device_endpoints(hub, NULL, 1, &len),
        wgd_device_endpoints(hub, NULL, 0, NULL),
        wgd_device_set_up(NULL, true),
        wgd_device_set_mtu(NULL, 1),
        wgd_device_set_socket(NULL, 1, 1),
        wgd_device_next_event(NULL, &event),
        wgd_device_next_event(hub, NULL),
        wgd_device_drops(hub, NULL, &count),
        wgd_device_drops(hub, "replay", NULL),
        wgd_device_drops(hub, "no such reason", &count),
        wgd_device_send(NULL, in.buffers, out.buffers, 1),
        wgd_device_send(hub, NULL, out.buffers, 1),
        wgd_device_send(hub, in.buffers, NULL, 1),
        wgd_device_send(hub, in.buffers, in.buffers, 1),
        wgd_device_send(hub, in.buffers, out.buffers, SIZE_MAX),
        wgd_device_send(hub, &(wgd_buffer){.len = 1}, out.buffers, 1),
        wgd_device_send(hub, in.buffers, &(wgd_buffer){.capacity = ROOM}, 1),
        wgd_device_send(hub, in.buffers, &(wgd_buffer){.data = in.bytes[0], .capacity = ROOM}, 1),
        // The datagram has no endpoint.
        wgd_device_receive(hub, in.buffers, out.buffers, 1),
        wgd_device_poll(NULL, out.buffers, 1, &timeout),
        wgd_device_poll(hub, NULL, 1, &timeout),
        wgd_device_poll(hub, out.buffers, 0, &timeout),
        wgd_device_poll(hub, out.buffers, 1, NULL),
        wgd_device_poll(hub, &(wgd_buffer){.capacity = ROOM}, 1, &timeout),
    };
    for (size_t i = 0; i < sizeof results / sizeof *results; i++) {
        CHECK(results[i] == WGD_EINVAL);
    }
    out.buffers[1].capacity = in.buffers[1].len + WGD_MAX_OVERHEAD - 1;
    CHECK(wgd_device_send(hub, in.buffers, out.buffers, 2) == WGD_ENOBUFS);
    CHECK(wgd_device_send(hub, NULL, NULL, 0) == WGD_OK);
    CHECK(drops(HUB, "no_route") == 1);
    wgd_device_free(NULL);
}

static void a_stopped_device_sends_nothing(void)
{
    struct batch in, out;
    CHECK(wgd_device_set_up(hosts[HUB], false) >= 0);
    put_packet(empty(&in), HUB, FIRST_SPOKE);
    CHECK(wgd_device_send(hosts[HUB], in.buffers, empty(&out), 1) >= 0);
    CHECK(out.buffers[0].kind == WGD_DROPPED && drops(HUB, "not_running") == 1);
}

int main(void)
{
    build_network();
    first_packets_wait_for_the_handshake();
    threads_share_the_devices();
    bad_traffic_is_dropped_and_counted();
    answers_follow_a_peer_to_its_new_path();
    configuration_is_all_or_nothing();
    bad_arguments_change_nothing();
    a_stopped_device_sends_nothing();
    for (int host = HUB; host < HOSTS; host++) {
        wgd_device_free(hosts[host]);
    }
    return 0;
}
