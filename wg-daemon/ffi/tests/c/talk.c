// One end of a tunnel whose network is the socket on standard input. Alice sends packets of
// many lengths, and Bob sends each one back. The test links each end to either library.

#include <stdbool.h>
#include <unistd.h>

#include "check.h"
#include "wireguard_ffi.h"

static void transmit(struct wireguard_result result, const uint8_t *datagram)
{
    CHECK(result.op == WRITE_TO_NETWORK);
    CHECK(write(STDIN_FILENO, datagram, result.size) == (ssize_t)result.size);
}

static void send_packet(const struct wireguard_tunnel *tunnel, const uint8_t *packet, size_t len)
{
    uint8_t datagram[ROOM];
    transmit(wireguard_write(tunnel, packet, len, datagram, ROOM), datagram);
}

// Serves the handshake until a packet comes, and returns its length.
static size_t receive_packet(const struct wireguard_tunnel *tunnel, uint8_t *out)
{
    for (;;) {
        uint8_t datagram[ROOM];
        ssize_t len = read(STDIN_FILENO, datagram, ROOM);
        CHECK(len > 0);
        struct wireguard_result result = wireguard_read(tunnel, datagram, len, out, ROOM);
        if (result.op == WRITE_TO_TUNNEL_IPV4) {
            return result.size;
        }
        while (result.op != WIREGUARD_DONE) {
            transmit(result, out);
            result = wireguard_read(tunnel, datagram, 0, out, ROOM);
        }
    }
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    bool is_alice = strcmp(argv[1], "alice") == 0;
    struct wireguard_tunnel *tunnel = is_alice
                                          ? new_tunnel(ALICE_PRIVATE, BOB_PUBLIC, PRESHARED, 0, 1)
                                          : new_tunnel(BOB_PRIVATE, ALICE_PUBLIC, PRESHARED, 0, 2);
    for (size_t len = 20; len <= 1420; len += 7) {
        uint8_t expected[ROOM], received[ROOM];
        ipv4_packet(expected, len, 1, 2, len & 255);
        if (is_alice) {
            send_packet(tunnel, expected, len);
        }
        CHECK(receive_packet(tunnel, received) == len && memcmp(received, expected, len) == 0);
        if (!is_alice) {
            send_packet(tunnel, received, len);
        }
    }
    tunnel_free(tunnel);
    return 0;
}
