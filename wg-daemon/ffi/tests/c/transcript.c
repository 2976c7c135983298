// Uses all 14 functions of wireguard_ffi.h and prints what each gives. The test links this
// against boringtun's library and against ours, and the two outputs must be the same.

#include <stddef.h>
#include <unistd.h>

#include "check.h"
#include "wireguard_ffi.h"

struct message {
    uint8_t bytes[ROOM];
    uint32_t len;
};

static const struct message NOTHING;
static int log_lines;

static void count_line(const char *line)
{
    log_lines += line[strlen(line) - 1] == '\n';
}

static struct message show(const char *what, struct wireguard_result result, struct message *out)
{
    printf("%s: op %d, size %zu", what, result.op, result.size);
    out->len = result.op == WIREGUARD_ERROR ? 0 : result.size;
    if (result.op == WRITE_TO_NETWORK) {
        // The high three bytes of the first index in the message.
        printf(", type %d, index %02x%02x%02x", out->bytes[0], out->bytes[7], out->bytes[6],
               out->bytes[5]);
    } else if (out->len > 0) {
        printf(", ends in %d", out->bytes[out->len - 1]);
    }
    printf("\n");
    return *out;
}

static struct message seal(const char *what, const struct wireguard_tunnel *tunnel,
                           struct message in)
{
    struct message out = NOTHING;
    return show(what, wireguard_write(tunnel, in.bytes, in.len, out.bytes, ROOM), &out);
}

static struct message take(const char *what, const struct wireguard_tunnel *tunnel,
                           struct message in)
{
    struct message out = NOTHING;
    return show(what, wireguard_read(tunnel, in.bytes, in.len, out.bytes, ROOM), &out);
}

static struct message force(const char *what, const struct wireguard_tunnel *tunnel, uint32_t room)
{
    struct message out = NOTHING;
    return show(what, wireguard_force_handshake(tunnel, out.bytes, room), &out);
}

static struct message tick(const char *what, const struct wireguard_tunnel *tunnel)
{
    struct message out = NOTHING;
    return show(what, wireguard_tick(tunnel, out.bytes, ROOM), &out);
}

static struct message packet(uint32_t len, uint8_t mark)
{
    struct message message = {.len = len};
    ipv4_packet(message.bytes, len, 1, 2, mark);
    return message;
}

static struct message damaged(struct message message, size_t at)
{
    message.bytes[at] ^= 1;
    return message;
}

static void show_stats(const char *what, const struct wireguard_tunnel *tunnel)
{
    struct stats stats = wireguard_stats(tunnel);
    printf("%s: handshake %d, tx %zu, rx %zu, loss %d, rtt %d\n", what,
           stats.time_since_last_handshake >= 0, stats.tx_bytes, stats.rx_bytes,
           stats.estimated_loss > 0, stats.estimated_rtt >= 0);
}

static void layouts(void)
{
    printf("result: %zu, %zu; key: %zu; most: %d\n", sizeof(struct wireguard_result),
           offsetof(struct wireguard_result, size), sizeof(struct x25519_key),
           MAX_WIREGUARD_PACKET_SIZE);
    printf("stats: %zu, %zu %zu %zu %zu %zu\n", sizeof(struct stats),
           offsetof(struct stats, tx_bytes), offsetof(struct stats, rx_bytes),
           offsetof(struct stats, estimated_loss), offsetof(struct stats, estimated_rtt),
           offsetof(struct stats, reserved));
}

static void keys(void)
{
    struct x25519_key first = x25519_secret_key(), second = x25519_secret_key();
    CHECK(memcmp(first.key, second.key, sizeof first.key) != 0);
    memset(first.key, 0xff, sizeof first.key);
    const char *base64 = x25519_key_to_base64(x25519_public_key(first));
    const char *hex = x25519_key_to_hex(x25519_public_key(first));
    printf("public key: %s %s\n", base64, hex);
    const char *texts[] = {base64,
                           hex,
                           "",
                           "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=",
                           "AQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyA",
                           PRESHARED "\n",
                           "AQID",
                           "\xff"};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        struct wireguard_tunnel *tunnel = new_tunnel(ALICE_PRIVATE, BOB_PUBLIC, texts[i], 0, 0);
        printf("text %zu: base64 %d, key %d\n", i, check_base64_encoded_x25519_key(texts[i]),
               tunnel != NULL);
        if (tunnel) {
            tunnel_free(tunnel);
        }
    }
    x25519_key_to_str_free(base64);
    x25519_key_to_str_free(hex);
}

static void first_handshake(const struct wireguard_tunnel *alice,
                            const struct wireguard_tunnel *bob)
{
    show_stats("new", alice);
    tick("idle tick", alice);
    struct message initiation = seal("first packet", alice, packet(100, 1));
    seal("second packet", alice, packet(61, 2));
    take("initiation with a wrong mac", bob, damaged(initiation, 120));
    struct message response = take("initiation", bob, initiation);
    take("nothing more", bob, NOTHING);
    take("replayed initiation", bob, initiation);
    take("first answer", bob, take("response", alice, response));
    take("first held packet", bob, take("fetch", alice, NOTHING));
    take("second held packet", bob, take("fetch", alice, NOTHING));
    take("fetch", alice, NOTHING);
    take("replayed response", alice, response);
}

static void transport(const struct wireguard_tunnel *alice, const struct wireguard_tunnel *bob)
{
    take("full packet", alice, seal("full packet", bob, packet(1420, 3)));
    take("keepalive", alice, seal("keepalive", bob, NOTHING));
    struct message v6 = {.bytes = {0x60, 0, 0, 0, 0, 1, 253, 64, [40] = 4}, .len = 41};
    struct message sealed = seal("IPv6", alice, v6);
    take("wrong tag", bob, damaged(sealed, 40));
    take("wrong index", bob, damaged(sealed, 4));
    take("wrong type", bob, damaged(sealed, 0));
    take("reserved bits", bob, damaged(sealed, 1));
    take("too short", bob, (struct message){.bytes = {4}, .len = 31});
    take("IPv6", bob, sealed);
    take("replay", bob, sealed);
    show_stats("before a loss", bob);
    seal("lost", alice, packet(20, 5));
    take("after the loss", bob, seal("after the loss", alice, packet(21, 6)));
    show_stats("alice", alice);
    show_stats("bob", bob);
    tick("tick", alice);
}

static void forced_handshake(const struct wireguard_tunnel *alice,
                             const struct wireguard_tunnel *bob)
{
    force("no room", bob, 147);
    struct message in_flight = seal("under the old keys", bob, packet(30, 7));
    struct message response = take("forced", alice, force("forced", bob, 148));
    take("confirmation", alice, take("response", bob, response));
    take("under the old keys", alice, in_flight);
    take("under the new keys", bob, seal("under the new keys", alice, packet(31, 8)));
}

static void wrong_keys(void)
{
    struct wireguard_tunnel *bob = new_tunnel(BOB_PRIVATE, ALICE_PUBLIC, PRESHARED, 0, 1);
    struct wireguard_tunnel *stranger = new_tunnel(PRESHARED, BOB_PUBLIC, NULL, 0, 2);
    struct wireguard_tunnel *alice = new_tunnel(ALICE_PRIVATE, BOB_PUBLIC, NULL, 0, 3);
    take("stranger", bob, force("stranger", stranger, ROOM));
    take("other preshared key", alice, take("initiation", bob, force("initiation", alice, ROOM)));
    tunnel_free(alice);
    tunnel_free(stranger);
    tunnel_free(bob);
}

static void persistent_keepalive(void)
{
    struct wireguard_tunnel *alice = new_tunnel(ALICE_PRIVATE, BOB_PUBLIC, NULL, 1, 4);
    usleep(1100 * 1000);
    tick("persistent keepalive without a session", alice);
    tunnel_free(alice);
}

int main(void)
{
    layouts();
    printf("logger: %d", set_logging_function(count_line));
    printf(", again: %d\n", set_logging_function(count_line));
    keys();
    struct wireguard_tunnel *alice = new_tunnel(ALICE_PRIVATE, BOB_PUBLIC, PRESHARED, 0, 0xa11ce0);
    struct wireguard_tunnel *bob = new_tunnel(BOB_PRIVATE, ALICE_PUBLIC, PRESHARED, 0, 0x000b0b);
    CHECK(alice && bob);
    first_handshake(alice, bob);
    transport(alice, bob);
    forced_handshake(alice, bob);
    tunnel_free(alice);
    tunnel_free(bob);
    wrong_keys();
    persistent_keepalive();
    printf("logged: %d\n", log_lines > 0);
    return 0;
}
