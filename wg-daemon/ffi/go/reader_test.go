package wgdaemon

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"testing"
	"unsafe"

	"golang.zx2c4.com/wireguard/conn"
	"golang.zx2c4.com/wireguard/tun"
)

// A scriptedTUN gives so many numbered packets in each read, and then fails.
type scriptedTUN struct {
	tun.Device
	reads []int
	next  uint16
}

func (s *scriptedTUN) BatchSize() int { return 9 }

func (s *scriptedTUN) Read(buffers [][]byte, sizes []int, offset int) (int, error) {
	if len(s.reads) == 0 {
		return 0, os.ErrClosed
	}
	if len(buffers) != s.BatchSize() || len(sizes) != s.BatchSize() {
		panic("a read must have room for one batch")
	}
	count := s.reads[0]
	s.reads = s.reads[1:]
	for i := range count {
		binary.BigEndian.PutUint16(buffers[i][offset:], s.next)
		sizes[i] = 2 + int(s.next)
		s.next++
	}
	return count, nil
}

// sendsOf gives the size of each send, and checks that every packet comes once, whole and in order.
func sendsOf(t *testing.T, device *scriptedTUN, hasMore func() bool) string {
	reader := newTUNReader(device, hasMore, 4)
	defer reader.in.release()
	var sends []int
	for next := uint16(0); ; {
		packets, err := reader.read()
		for _, packet := range packets {
			expect(t, binary.BigEndian.Uint16(unsafe.Slice((*byte)(packet.data), 2)), next)
			expect(t, int(packet.len), 2+int(next))
			next++
		}
		sends = append(sends, len(packets))
		if err != nil {
			expect(t, next, device.next)
			return fmt.Sprint(sends)
		}
	}
}

func TestReadsAreJoinedIntoWholeSendsOnlyWhileMoreWait(t *testing.T) {
	script := func() *scriptedTUN { return &scriptedTUN{reads: []int{1, 2, 9, 3, 3, 0, 1}} }
	expect(t, sendsOf(t, script(), func() bool { return false }), "[1 2 9 3 3 0 1 0]")
	// What was kept goes out with the error.
	expect(t, sendsOf(t, script(), func() bool { return true }), "[12 4 3]")
	device := script()
	expect(t, sendsOf(t, device, func() bool { return len(device.reads) > 0 }), "[12 4 3 0]")
}

func TestOnlyWireGuardGosOwnDeviceIsAskedForMore(t *testing.T) {
	// Any use of this device's file would panic.
	expect(t, readiness(struct{ *tun.NativeTun }{})(), false)
}

func TestEndpointsThatDifferInAddressOrPortAreNotTheSame(t *testing.T) {
	at := func(address string) conn.Endpoint {
		return &conn.StdNetEndpoint{AddrPort: netip.MustParseAddrPort(address)}
	}
	expect(t, isSameEndpoint(at("192.0.2.1:1"), at("192.0.2.1:1")), true)
	for _, other := range []conn.Endpoint{at("192.0.2.1:2"), at("192.0.2.2:1"), relayEndpoint{}} {
		expect(t, isSameEndpoint(at("192.0.2.1:1"), other), false)
	}
	expect(t, isSameEndpoint(relayEndpoint{}, relayEndpoint{}), false)
}
