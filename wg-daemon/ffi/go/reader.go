package wgdaemon

import (
	"golang.org/x/sys/unix"
	"golang.zx2c4.com/wireguard/tun"
)

// A tunReader joins the reads of a TUN device into sends of the bind's batch size. Each send may
// have to wake the peer, so fewer are cheaper at both ends. It never waits for a packet while it
// holds another.
type tunReader struct {
	tun tun.Device
	// hasMore reports whether a read would return at once.
	hasMore  func() bool
	sendSize int
	readSize int

	in      *batch
	buffers [][]byte
	sizes   []int
	// The first taken buffers were returned by the last call, and those up to filled were kept.
	taken, filled int
}

func newTUNReader(device tun.Device, hasMore func() bool, sendSize int) *tunReader {
	r := &tunReader{tun: device, hasMore: hasMore, sendSize: max(sendSize, 1), readSize: device.BatchSize()}
	r.in = newBatch(r.capacity())
	r.buffers, r.sizes = r.in.slots(headroom+maxLen), make([]int, r.capacity())
	return r
}

// capacity is the most packets that one call of read returns.
func (r *tunReader) capacity() int {
	return r.sendSize - 1 + r.readSize
}

// read returns packets, which stay valid until the next call. With an error it returns all that
// came before it.
func (r *tunReader) read() ([]descriptor, error) {
	r.filled -= r.taken
	for i := range r.filled {
		r.buffers[i], r.buffers[r.taken+i] = r.buffers[r.taken+i], r.buffers[i]
		r.sizes[i] = r.sizes[r.taken+i]
	}
	for {
		n, err := r.tun.Read(r.buffers[r.filled:][:r.readSize], r.sizes[r.filled:][:r.readSize], headroom)
		r.filled += max(n, 0)
		if err != nil || !r.hasMore() {
			return r.take(r.filled), err
		}
		if r.filled >= r.sendSize {
			return r.take(r.filled - r.filled%r.sendSize), nil
		}
	}
}

func (r *tunReader) take(count int) []descriptor {
	r.taken = count
	packets := r.in.descriptors[:0]
	for i, size := range r.sizes[:count] {
		if size > 0 {
			packets = append(packets, describe(r.buffers[i][headroom:][:size]))
		}
	}
	return packets
}

// readiness gives the hasMore of a device. Only wireguard-go's own is asked: one that wraps it may
// filter the waiting packet out, and then block.
func readiness(device tun.Device) func() bool {
	never := func() bool { return false }
	native, ok := device.(*tun.NativeTun)
	if !ok {
		return never
	}
	file, err := native.File().SyscallConn()
	if err != nil {
		return never
	}
	polled := make([]unix.PollFd, 1)
	poll := func(fd uintptr) {
		polled[0] = unix.PollFd{Fd: int32(fd), Events: unix.POLLIN}
		// A failure leaves Revents empty.
		_, _ = unix.Poll(polled, 0)
	}
	return func() bool { return file.Control(poll) == nil && polled[0].Revents == unix.POLLIN }
}
