// Package wgdaemon runs wg-daemon's engine between wireguard-go's [tun.Device] and [conn.Bind].
// A program that embeds wireguard-go changes one constructor:
//
//	dev := wgdaemon.NewDevice(tunDevice, conn.NewDefaultBind(), logger)
//
// The handshakes, the transport messages, the timers and the routing are then the engine's.
// This package only moves bytes, and never sees a session key. It needs cgo, and the C library
// where pkg-config can find it.
package wgdaemon

import (
	"errors"
	"sync"

	"golang.zx2c4.com/wireguard/conn"
	"golang.zx2c4.com/wireguard/device"
	"golang.zx2c4.com/wireguard/tun"
)

var errClosed = errors.New("the device is closed")

// A Device is one WireGuard interface. Any number of goroutines may call its methods at once.
type Device struct {
	engine    *engine
	endpoints *endpoints
	tun       tun.Device
	socket    socket
	log       device.Logger

	// icmpErrors holds packets for the TUN device, each after headroom spare bytes.
	icmpErrors chan []byte
	// workers counts the goroutines that use the engine until closing is closed.
	workers   sync.WaitGroup
	closing   chan struct{}
	closed    chan struct{}
	closeOnce sync.Once

	// mu orders changes of state and configuration, and keeps the engine from being freed.
	// No goroutine that moves packets takes it, so its holder may wait for them.
	mu   sync.Mutex
	isUp bool
	port uint16
	mark uint32
}

// NewDevice makes a device that is down, and has no key and no peers. The device owns tunDevice
// and bind, and follows the former's events up and down. The logger may be nil.
func NewDevice(tunDevice tun.Device, bind conn.Bind, logger *device.Logger) *Device {
	engine := newEngine()
	d := &Device{
		engine:     engine,
		endpoints:  newEndpoints(bind, engine),
		tun:        tunDevice,
		socket:     socket{bind: bind},
		log:        device.Logger{Verbosef: device.DiscardLogf, Errorf: device.DiscardLogf},
		icmpErrors: make(chan []byte, maxICMPErrors),
		closing:    make(chan struct{}),
		closed:     make(chan struct{}),
	}
	if logger != nil && logger.Verbosef != nil {
		d.log.Verbosef = logger.Verbosef
	}
	if logger != nil && logger.Errorf != nil {
		d.log.Errorf = logger.Errorf
	}
	d.updateMTU()
	d.workers.Add(3)
	go d.sendLoop()
	go d.pollLoop()
	go d.icmpLoop()
	go d.followTUN()
	return d
}

// Up opens the bind and starts the device. If that fails, the device stays down.
func (d *Device) Up() error {
	return d.whileOpen(func() error {
		if d.socket.isOpen() {
			return nil
		}
		if err := d.openSocket(d.port, d.mark); err != nil {
			return err
		}
		d.isUp = true
		return d.engine.setUp(true)
	})
}

// Down closes the bind and erases the session keys. The configuration stays.
func (d *Device) Down() error {
	if err := d.whileOpen(d.down); err != errClosed {
		return err
	}
	return nil
}

// BindUpdate closes the bind and opens it again, if the device is up. Sessions carry on.
func (d *Device) BindUpdate() error {
	return d.whileOpen(func() error {
		if !d.isUp {
			return nil
		}
		return d.openSocket(d.port, d.mark)
	})
}

// Close closes the TUN device and the bind, and erases the engine's keys. The device also
// closes itself if its TUN device fails.
func (d *Device) Close() {
	d.closeOnce.Do(func() {
		close(d.closing)
		// This comes first, because whoever holds the lock may be waiting for a write to it.
		err := d.tun.Close()
		d.mu.Lock()
		err = errors.Join(err, d.down())
		d.workers.Wait()
		d.engine.free()
		d.mu.Unlock()
		if err != nil {
			d.log.Verbosef("while closing: %v", err)
		}
		close(d.closed)
	})
}

// Wait returns a channel that is closed once the device is.
func (d *Device) Wait() chan struct{} {
	return d.closed
}

func (d *Device) down() error {
	d.isUp = false
	return errors.Join(d.engine.setUp(false), d.socket.close())
}

func (d *Device) isClosing() bool {
	select {
	case <-d.closing:
		return true
	default:
		return false
	}
}

// whileOpen runs work under the lock, unless the engine may have been freed.
func (d *Device) whileOpen(work func() error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.isClosing() {
		return errClosed
	}
	return work()
}

// followTUN reads events until the TUN device ends them, so that their sender never blocks.
func (d *Device) followTUN() {
	for event := range d.tun.Events() {
		if event&tun.EventMTUUpdate != 0 {
			d.updateMTU()
		}
		if event&tun.EventUp != 0 {
			d.report("cannot come up", d.Up())
		}
		if event&tun.EventDown != 0 {
			d.report("cannot go down", d.Down())
		}
	}
}

func (d *Device) updateMTU() {
	mtu, err := d.tun.MTU()
	if err == nil {
		err = d.whileOpen(func() error { return d.engine.setMTU(mtu) })
	}
	d.report("cannot read the MTU", err)
}

// report logs an error, unless closing the device may have caused it.
func (d *Device) report(what string, err error) {
	if err != nil && !d.isClosing() {
		d.log.Errorf("%s: %v", what, err)
	}
}
