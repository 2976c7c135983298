// Packets of an established session allocate nothing, whether or not they need padding.
// Alice is a device and Bob a tunnel, so each packet passes through both interfaces.

#include "allocations.h"
#include "check.h"
#include "wgdaemon.h"
#include "wireguard_ffi.h"

enum { JUMBO = 9000, JUMBO_ROOM = JUMBO + WGD_MAX_OVERHEAD };

static uint8_t plain[JUMBO_ROOM], sealed[JUMBO_ROOM];
static wgd_buffer packet = {.data = plain, .capacity = JUMBO_ROOM};
static wgd_buffer datagram = {.data = sealed, .capacity = JUMBO_ROOM};

static void there_and_back(const wgd_device *alice, const struct wireguard_tunnel *bob, size_t len)
{
    ipv4_packet(plain, packet.len = len, 1, 2, 0);
    CHECK(wgd_device_send(alice, &packet, &datagram, 1) >= 0);
    CHECK(wireguard_read(bob, sealed, datagram.len, plain, JUMBO_ROOM).size == len);
    datagram.len = wireguard_write(bob, plain, len, sealed, JUMBO_ROOM).size;
    CHECK(wgd_device_receive(alice, &datagram, &packet, 1) >= 0);
    CHECK(packet.kind == WGD_PACKET && packet.len == len);
}

int main(void)
{
    const char *config = "private_key=" ALICE_PRIVATE "\npublic_key=" BOB_PUBLIC
                         "\nendpoint=192.0.2.2:2\nallowed_ip=10.0.0.0/24\nhandshake=true";
    size_t before = allocations;
    wgd_device *alice = wgd_device_new();
    struct wireguard_tunnel *bob = new_tunnel(BOB_PRIVATE, ALICE_PUBLIC, NULL, 0, 0);
    CHECK(allocations > before);
    CHECK(wgd_device_set_up(alice, true) >= 0 && wgd_device_set_mtu(alice, JUMBO) >= 0);
    CHECK(wgd_device_set(alice, config, strlen(config), NULL) >= 0);

    int64_t timeout;
    CHECK(wgd_device_poll(alice, &datagram, 1, &timeout) == 1);
    datagram.len = wireguard_read(bob, sealed, datagram.len, plain, JUMBO_ROOM).size;
    memcpy(sealed, plain, datagram.len);
    CHECK(wgd_device_receive(alice, &datagram, &packet, 1) == WGD_POLL);
    CHECK(wgd_device_poll(alice, &datagram, 1, &timeout) == 1);
    there_and_back(alice, bob, 20);

    before = allocations;
    for (size_t len = 20; len <= JUMBO; len += 49) {
        there_and_back(alice, bob, len);
    }
    CHECK(allocations == before);
    return 0;
}
