package wgdaemon

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.zx2c4.com/wireguard/conn"
)

// A socket is a bind that is never opened or closed during a send.
type socket struct {
	bind        conn.Bind
	receivers   sync.WaitGroup
	hasSentIPv4 atomic.Bool

	mu sync.RWMutex
	// closing is nil while the bind is closed.
	closing chan struct{}
}

// open binds a port, or any if it is zero, and returns which. It starts receive once for each of
// the bind's functions, with a channel that is closed just before the bind is.
func (s *socket) open(port uint16, mark uint32, receive func(conn.ReceiveFunc, <-chan struct{})) (uint16, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	functions, actual, err := s.bind.Open(port)
	if err != nil {
		return 0, fmt.Errorf("cannot open port %d: %w", port, err)
	}
	if mark != 0 {
		if err := s.setMark(mark); err != nil {
			return 0, errors.Join(err, s.bind.Close())
		}
	}
	closing := make(chan struct{})
	s.closing = closing
	s.receivers.Add(len(functions))
	for _, function := range functions {
		go func() {
			defer s.receivers.Done()
			receive(function, closing)
		}()
	}
	return actual, nil
}

func (s *socket) isOpen() bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.closing != nil
}

func (s *socket) setMark(mark uint32) error {
	if err := s.bind.SetMark(mark); err != nil {
		return fmt.Errorf("cannot set the mark: %w", err)
	}
	return nil
}

func (s *socket) close() error {
	// The wait is outside the lock. With netstack a receiver's write can wait for the next
	// read of the TUN device, and so for a send.
	defer s.receivers.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing == nil {
		return nil
	}
	close(s.closing)
	s.closing = nil
	return s.bind.Close()
}

// send drops the datagrams if the bind is closed. It goes on past those that are too long for the
// path, and then returns their error.
func (s *socket) send(datagrams [][]byte, to conn.Endpoint) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.closing == nil {
		return nil
	}
	return s.sendInChunks(datagrams, s.bind.BatchSize(), to)
}

func (s *socket) sendInChunks(datagrams [][]byte, size int, to conn.Endpoint) (tooLong error) {
	for chunk := range slices.Chunk(datagrams, size) {
		s.prepareForFamily(to)
		err := withoutNotice(s.bind.Send(chunk, to))
		if len(chunk) > 1 && (isTooLong(err) || errors.Is(err, syscall.EINVAL)) {
			// The kernel fragments a single datagram, but refuses a batch that would need it. The
			// bind does not say how many had left, and the peer drops those as replays.
			err = s.sendInChunks(chunk, 1, to)
		}
		if isTooLong(err) {
			tooLong = err
		} else if err != nil {
			return err
		}
	}
	return tooLong
}

func isTooLong(err error) bool {
	return errors.Is(err, syscall.EMSGSIZE)
}

var portZero = &conn.StdNetEndpoint{AddrPort: netip.AddrPortFrom(netip.IPv6Loopback(), 0)}

// prepareForFamily works round a fault of wireguard-go's bind. That reuses one address for its
// sends, and after an IPv4 one it updates only the first four bytes of an IPv6 one. A send to
// port 0, which the kernel refuses, takes that turn.
func (s *socket) prepareForFamily(to conn.Endpoint) {
	if _, ok := s.bind.(*conn.StdNetBind); !ok {
		return
	}
	if !to.DstIP().Is6() {
		s.hasSentIPv4.Store(true)
	} else if s.hasSentIPv4.Load() {
		_ = s.bind.Send([][]byte{{0}}, portZero)
	}
}

// withoutNotice leaves out the notice that a bind has given up an offload and sent again.
func withoutNotice(err error) error {
	if err == nil {
		return nil
	}
	var notice conn.ErrUDPGSODisabled
	if errors.As(err, &notice) {
		return notice.RetryErr
	}
	return err
}

// openSocket closes the bind if it is open, and opens it with these settings.
func (d *Device) openSocket(port uint16, mark uint32) error {
	if err := d.socket.close(); err != nil {
		return err
	}
	port, err := d.socket.open(port, mark, d.receiveLoop)
	if err != nil {
		return err
	}
	return d.noteSocket(port, mark)
}

// changeSocket moves to another port or mark. A device that is down only notes them.
func (d *Device) changeSocket(port uint16, mark uint32) error {
	if d.isUp && (port != d.port || !d.socket.isOpen()) {
		return d.openSocket(port, mark)
	}
	if d.isUp && mark != d.mark {
		if err := d.socket.setMark(mark); err != nil {
			return err
		}
	}
	return d.noteSocket(port, mark)
}

func (d *Device) noteSocket(port uint16, mark uint32) error {
	d.port, d.mark = port, mark
	return d.engine.setSocket(port, mark)
}
