package wgdaemon

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"golang.zx2c4.com/wireguard/conn"
	"golang.zx2c4.com/wireguard/tun/tuntest"
)

func TestNetstackCarriesTCPInEveryPairOfRoles(t *testing.T) {
	for name, pair := range map[string][2]constructor{
		"ours calls stock": {ours, stock},
		"stock calls ours": {stock, ours},
		"ours calls ours":  {ours, ours},
	} {
		t.Run(name, func(t *testing.T) {
			client, server := connect(t, pair[0], pair[1])
			secret := "preshared_key=" + strings.Repeat("5a", 32)
			client.addPeer(server, secret)
			server.addPeer(client, secret)
			client.echo(server, server.v4, 200_000)
			server.echo(client, client.v6, 200_000)
			expect(t, server.get("endpoint"), "127.0.0.1:"+client.get("listen_port"))
		})
	}
}

func TestADestinationWithoutAPeerFailsAtOnce(t *testing.T) {
	h := newHost(t, 1, ours, conn.NewStdNetBind())
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	_, err := h.net.DialContextTCPAddrPort(ctx, netip.MustParseAddrPort("10.0.0.9:9"))
	if err == nil || ctx.Err() != nil {
		t.Fatal("no ICMP error ended the attempt:", err)
	}
}

func TestTimersRun(t *testing.T) {
	client, server := connect(t, ours, stock)
	client.addPeer(server, "persistent_keepalive_interval=1")
	waitUntil(t, "an initiation and three keepalives", func() bool {
		var bytes int
		fmt.Sscan(server.get("rx_bytes"), &bytes)
		return bytes >= 148+3*32
	})
}

// A packetHost has a channel in place of a netstack, and so sends only what it is told to.
type packetHost struct {
	*host
	tun     *channelTUN
	arrived chan []byte
}

// newStar makes a host for each name on a relay. The first knows where the others are.
func newStar(t *testing.T, names ...string) (relay, []packetHost) {
	relay, hosts := newRelay(names...), make([]packetHost, len(names))
	for i, name := range names {
		arrived := make(chan []byte, channelBatchSize)
		hosts[i] = packetHost{newBareHost(t, byte(i+1)), newChannelTUN(func(packet []byte) { arrived <- packet }), arrived}
		hosts[i].start(ours, hosts[i].tun, relay[name])
		if i > 0 {
			hosts[0].addPeer(hosts[i].host, "endpoint="+name)
			hosts[i].addPeer(hosts[0].host, "")
		}
	}
	return relay, hosts
}

// sendTo sends one batch with a packet for each destination, and expects them in order.
func (h packetHost) sendTo(destinations ...packetHost) {
	h.t.Helper()
	var batch [][]byte
	for number, to := range destinations {
		packet := tuntest.Ping(to.v4, h.v4)
		packet[len(packet)-1] = byte(number)
		batch = append(batch, packet)
	}
	h.tun.outbound <- batch
	for number, to := range destinations {
		select {
		case packet := <-to.arrived:
			expect(h.t, string(packet), string(batch[number]))
		case <-time.After(patience):
			h.t.Fatalf("packet %d was lost", number)
		}
	}
}

func TestOneBatchReachesSeveralPeersInOrder(t *testing.T) {
	_, hosts := newStar(t, "hub", "one", "other")
	hub, one, other := hosts[0], hosts[1], hosts[2]
	hub.sendTo(one)
	hub.sendTo(other)
	hub.tun.outbound <- [][]byte{nil, {0xff}}
	hub.sendTo(other, one, one, other)
	// This is more than the bind takes at once.
	hub.sendTo(one, one, one, one)
}

func TestAnswersComeFromTheAddressThatWasCalledWhileTheHostHasIt(t *testing.T) {
	relay, hosts := newStar(t, "192.0.2.1:1", "192.0.2.2:1")
	client, server, bind := hosts[0], hosts[1], relay["192.0.2.2:1"]
	for _, called := range []netip.Addr{netip.MustParseAddr("192.0.2.2"), netip.MustParseAddr("192.0.2.3")} {
		bind.local.Store(called)
		client.sendTo(server)
		server.sendTo(client)
		expect(t, bind.source.Load(), any(called))
	}
	bind.local.Store(netip.Addr{})
	server.sendTo(client)
	expect(t, bind.source.Load(), any(netip.Addr{}))
}

func TestEndpointsThatAreNamesOutlastAFloodOfOthers(t *testing.T) {
	relay, hosts := newStar(t, "alice", "bob:443", "[fe80::1%eth0]:1")
	alice, bob := hosts[0], hosts[1]
	alice.sendTo(bob, hosts[2])
	config, err := alice.IpcGet()
	check(t, err)
	expect(t, strings.Contains(config, "\nendpoint=bob:443\n"), true)
	expect(t, strings.Contains(config, "\nendpoint=[fe80::1%eth0]:1\n"), true)
	waitUntil(t, "the name in the log", func() bool { return strings.Contains(bob.logged(), " connected from alice\n") })

	// Nothing more comes from Alice, so only the engine can say that she is still a peer.
	for i := range 4 * sweepInterval {
		relay["bob:443"].inbox <- letter{fmt.Sprint("stranger ", i), []byte("noise")}
	}
	waitUntil(t, "the flood to end", func() bool { return len(relay["bob:443"].inbox) == 0 })
	table := bob.anyDevice.(*Device).endpoints
	table.mu.Lock()
	size := len(table.known)
	table.mu.Unlock()
	if size > 2*sweepInterval+1 {
		t.Fatalf("the table has grown to %d endpoints", size)
	}
	expect(t, bob.get("endpoint"), "alice")
	bob.sendTo(alice)
}
