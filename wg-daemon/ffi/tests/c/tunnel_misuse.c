// Bad arguments and several threads, for the functions of wireguard_ffi.h. boringtun's library
// crashes on most of the first, so this runs against ours alone.

#include <pthread.h>

#include "check.h"
#include "wireguard_ffi.h"

#define FAILS(call, code)                                                                          \
    do {                                                                                           \
        struct wireguard_result failed = (call);                                                   \
        CHECK(failed.op == WIREGUARD_ERROR && failed.size == (code));                              \
    } while (0)

enum { THREADS = 4, PACKETS = 100 };

static struct wireguard_tunnel *alice, *bob;

static void bad_keys(void)
{
    CHECK(!new_tunnel(NULL, BOB_PUBLIC, NULL, 0, 0));
    CHECK(!new_tunnel(ALICE_PRIVATE, NULL, NULL, 0, 0));
    CHECK(!new_tunnel(ALICE_PRIVATE, ALICE_PUBLIC, NULL, 0, 0));
    CHECK(!new_tunnel("!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!=", BOB_PUBLIC, NULL, 0, 0));
    CHECK(!new_tunnel(ALICE_PRIVATE, BOB_PUBLIC "00", NULL, 0, 0));
    CHECK(!check_base64_encoded_x25519_key(NULL) && !set_logging_function(NULL));
    x25519_key_to_str_free(NULL);
    tunnel_free(NULL);

    uint8_t out[ROOM];
    struct wireguard_tunnel *weak =
        new_tunnel(ALICE_PRIVATE, "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=", NULL, 0, 0);
    FAILS(wireguard_force_handshake(weak, out, ROOM), WIREGUARD_WRONG_KEY);
    tunnel_free(weak);
}

static void null_pointers(void)
{
    uint8_t in[ROOM], out[ROOM];
    ipv4_packet(in, 40, 1, 2, 0);
    FAILS(wireguard_write(NULL, in, 40, out, ROOM), WIREGUARD_INVALID_PACKET);
    FAILS(wireguard_write(alice, NULL, 40, out, ROOM), WIREGUARD_INVALID_PACKET);
    FAILS(wireguard_write(alice, in, 40, NULL, ROOM), WIREGUARD_INVALID_PACKET);
    FAILS(wireguard_write(alice, in, 40, in + 39, 200), WIREGUARD_INVALID_PACKET);
    FAILS(wireguard_write(alice, in, 39, out, ROOM), WIREGUARD_INVALID_PACKET);
    FAILS(wireguard_read(NULL, in, 40, out, ROOM), WIREGUARD_INVALID_PACKET);
    FAILS(wireguard_read(alice, NULL, 40, out, ROOM), WIREGUARD_INVALID_PACKET);
    FAILS(wireguard_read(alice, in, 40, NULL, ROOM), WIREGUARD_INVALID_PACKET);
    FAILS(wireguard_tick(NULL, out, ROOM), WIREGUARD_INVALID_PACKET);
    FAILS(wireguard_tick(alice, NULL, ROOM), WIREGUARD_INVALID_PACKET);
    FAILS(wireguard_force_handshake(NULL, out, ROOM), WIREGUARD_INVALID_PACKET);
    FAILS(wireguard_force_handshake(alice, NULL, ROOM), WIREGUARD_INVALID_PACKET);
    CHECK(wireguard_stats(NULL).time_since_last_handshake == -1);
    CHECK(wireguard_read(alice, NULL, 0, out, ROOM).op == WIREGUARD_DONE);
}

// Each buffer is exactly as long as it claims, so that valgrind sees any overrun.
static void short_buffers_lose_nothing(void)
{
    uint8_t packet[40], *tight = malloc(71), one[ROOM], other[ROOM];
    ipv4_packet(packet, 40, 1, 2, 9);
    FAILS(wireguard_write(alice, packet, 40, tight, 71), WIREGUARD_BUFFER_TOO_SMALL);
    FAILS(wireguard_write(alice, packet, 40, one, 147), WIREGUARD_BUFFER_TOO_SMALL);
    CHECK(wireguard_tick(alice, one, 148).size == 148);
    FAILS(wireguard_read(bob, one, 148, tight, 71), WIREGUARD_BUFFER_TOO_SMALL);
    CHECK(wireguard_read(bob, NULL, 0, other, 92).size == 92);
    CHECK(wireguard_read(alice, other, 92, tight, 71).size == 32);
    FAILS(wireguard_read(alice, NULL, 0, tight, 71), WIREGUARD_BUFFER_TOO_SMALL);
    CHECK(wireguard_read(alice, NULL, 0, one, 72).size == 72);
    FAILS(wireguard_read(bob, one, 72, tight + 32, 39), WIREGUARD_BUFFER_TOO_SMALL);
    CHECK(wireguard_read(bob, one, 72, tight + 31, 40).op == WRITE_TO_TUNNEL_IPV4);
    CHECK(memcmp(tight + 31, packet, 40) == 0);
    free(tight);
}

static void *pump(void *unused)
{
    for (int i = 0; i < PACKETS; i++) {
        uint8_t packet[100], datagram[ROOM], out[ROOM];
        ipv4_packet(packet, sizeof packet, 1, 2, i);
        CHECK(wireguard_write(alice, packet, sizeof packet, datagram, ROOM).size == 132);
        CHECK(wireguard_read(bob, datagram, 132, out, ROOM).op == WRITE_TO_TUNNEL_IPV4);
        CHECK(memcmp(out, packet, sizeof packet) == 0);
        CHECK(wireguard_tick(bob, out, ROOM).op != WIREGUARD_ERROR);
    }
    return unused;
}

static void threads_share_a_tunnel(void)
{
    size_t before = wireguard_stats(bob).rx_bytes;
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        CHECK(pthread_create(&threads[i], NULL, pump, NULL) == 0);
    }
    for (int i = 0; i < THREADS; i++) {
        CHECK(pthread_join(threads[i], NULL) == 0);
    }
    CHECK(wireguard_stats(bob).rx_bytes - before == THREADS * PACKETS * 100);
}

static void junk_of_every_type_and_length_is_refused(void)
{
    for (uint32_t len = 1; len <= 160; len++) {
        for (uint8_t type = 0; type <= 5; type++) {
            uint8_t *junk = calloc(len, 1), out[ROOM];
            CHECK(junk);
            junk[0] = type;
            CHECK(wireguard_read(bob, junk, len, out, ROOM).op == WIREGUARD_ERROR);
            free(junk);
        }
    }
}

static void a_packet_that_waits_for_confirmation_follows_the_keepalive(void)
{
    uint8_t packet[40], one[ROOM], other[ROOM];
    struct wireguard_tunnel *client = new_tunnel(ALICE_PRIVATE, BOB_PUBLIC, NULL, 0, 1);
    struct wireguard_tunnel *server = new_tunnel(BOB_PRIVATE, ALICE_PUBLIC, NULL, 0, 2);
    ipv4_packet(packet, 40, 2, 1, 0);
    CHECK(wireguard_force_handshake(client, one, ROOM).size == 148);
    CHECK(wireguard_read(server, one, 148, other, ROOM).size == 92);
    CHECK(wireguard_read(client, other, 92, one, ROOM).size == 32);
    CHECK(wireguard_write(server, packet, 40, other, ROOM).op == WIREGUARD_DONE);
    CHECK(wireguard_read(server, one, 32, other, ROOM).op == WRITE_TO_NETWORK);
    CHECK(wireguard_read(client, other, 72, one, ROOM).op == WRITE_TO_TUNNEL_IPV4);
    tunnel_free(client);
    tunnel_free(server);
}

int main(void)
{
    alice = new_tunnel(ALICE_PRIVATE, BOB_PUBLIC, NULL, 0, 1);
    bob = new_tunnel(BOB_PRIVATE, ALICE_PUBLIC, NULL, 0, UINT32_MAX);
    bad_keys();
    null_pointers();
    short_buffers_lose_nothing();
    junk_of_every_type_and_length_is_refused();
    threads_share_a_tunnel();
    a_packet_that_waits_for_confirmation_follows_the_keepalive();
    tunnel_free(alice);
    tunnel_free(bob);
    return 0;
}
