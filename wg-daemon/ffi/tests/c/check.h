// What the C tests and the benchmark share: an assertion, fixed keys and sample packets.

#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition);                \
            exit(1);                                                                               \
        }                                                                                          \
    } while (0)

// Alice's and Bob's keys from RFC 7748, section 6.1.
#define ALICE_PRIVATE "77076d0a7318a57d3c16c17251b26645df4c2f87ebc0992ab177fba51db92c2a"
#define ALICE_PUBLIC "8520f0098930a754748b7ddcb43ef75a0dbf3a0d26381af4eba4a98eaa9b4e6a"
#define BOB_PRIVATE "5dab087e624a8a4b79e17f8b83800ee66f3bb1292618b6fd1c2f8b27ff88e0eb"
#define BOB_PUBLIC "de9edb7d7b7dc1b4d35b61c2ece435373f8343c85b78674dadfc7e146f882b4f"
#define PRESHARED "AQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyA="

// Room for every packet and datagram of these programs.
#define ROOM 1600

// Writes an IPv4 packet of `len` bytes from 10.0.0.`from` to 10.0.0.`to`, filled with `mark`.
static inline void ipv4_packet(uint8_t *packet, size_t len, uint8_t from, uint8_t to, uint8_t mark)
{
    const uint8_t header[20] = {0x45, 0, len >> 8, len & 255, 0, 0,    0,  0, 64, 253,
                                0,    0, 10,       0,         0, from, 10, 0, 0,  to};
    memset(packet, mark, len);
    memcpy(packet, header, sizeof header);
}
