package wgdaemon

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.zx2c4.com/wireguard/conn"
)

// A socket is a bind that is never opened or closed during a send.
type socket struct {
	bind      conn.Bind
	receivers sync.WaitGroup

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

// send drops the datagrams if the bind is closed.
func (s *socket) send(datagrams [][]byte, to conn.Endpoint) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.closing == nil {
		return nil
	}
	for chunk := range slices.Chunk(datagrams, s.bind.BatchSize()) {
		if err := withoutNotice(s.bind.Send(chunk, to)); err != nil {
			return err
		}
	}
	return nil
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
