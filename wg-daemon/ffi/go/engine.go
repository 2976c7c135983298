package wgdaemon

// This file holds every call into C. The link to wgdaemon.h beside it makes Go rebuild the
// package when the header changes.

// #cgo pkg-config: wgdaemon
// #include "wgdaemon.h"
import "C"

import (
	"errors"
	"fmt"
	"net/netip"
	"syscall"
	"time"
	"unsafe"
)

const (
	kindDatagram = C.WGD_DATAGRAM
	kindPacket   = C.WGD_PACKET
	kindDropped  = C.WGD_DROPPED
)

// A descriptor tells the engine of one buffer, which must lie outside Go's heap.
type descriptor = C.wgd_buffer

func describe(buffer []byte) descriptor {
	return descriptor{
		data:     (*C.uint8_t)(unsafe.SliceData(buffer)),
		len:      C.size_t(len(buffer)),
		capacity: C.size_t(cap(buffer)),
	}
}

// A path is how the engine knows an endpoint. Equal paths are equal values.
type path C.wgd_endpoint

func pathOf(d *descriptor) *path {
	return (*path)(&d.endpoint)
}

// newPath takes a remote address without a zone, and a local one that may be the zero value.
func newPath(remote netip.AddrPort, local netip.Addr, localInterface uint32) (p path) {
	p.remote_family = writeIP(&p.remote_ip, remote.Addr())
	p.remote_port = C.uint16_t(remote.Port())
	if local.IsValid() {
		p.local_family = writeIP(&p.local_ip, local)
		p.local_interface = C.uint32_t(localInterface)
	}
	return p
}

// writeIP unmaps an IPv4 address as the engine does, so that a path comes back as it went in.
func writeIP(to *[16]C.uint8_t, ip netip.Addr) (family C.uint8_t) {
	bytes := (*[16]byte)(unsafe.Pointer(to))
	if ip.Unmap().Is4() {
		*(*[4]byte)(bytes[:]) = ip.As4()
		return 4
	}
	*bytes = ip.As16()
	return 6
}

func (p path) remote() netip.AddrPort {
	bytes := *(*[16]byte)(unsafe.Pointer(&p.remote_ip))
	ip := netip.AddrFrom16(bytes)
	if p.remote_family == 4 {
		ip = netip.AddrFrom4([4]byte(bytes[:]))
	}
	return netip.AddrPortFrom(ip, uint16(p.remote_port))
}

func (p path) withoutLocal() path {
	return newPath(p.remote(), netip.Addr{}, 0)
}

// An engine is a device of the C library.
type engine struct {
	device *C.wgd_device
	// wake holds a value when a call has left work for poll.
	wake chan struct{}
}

func newEngine() *engine {
	return &engine{device: C.wgd_device_new(), wake: make(chan struct{}, 1)}
}

// free must be the last call, and no other may be running.
func (e *engine) free() {
	C.wgd_device_free(e.device)
	e.device = nil
}

// finish turns a status into an error, and passes on a request to poll.
func (e *engine) finish(status C.int) error {
	if status == C.WGD_POLL {
		select {
		case e.wake <- struct{}{}:
		default:
		}
	}
	return asError(status)
}

func asError(status C.int) error {
	if status < 0 {
		return syscall.Errno(-status)
	}
	return nil
}

func (e *engine) setUp(up bool) error {
	return e.finish(C.wgd_device_set_up(e.device, C.bool(up)))
}

func (e *engine) setMTU(mtu int) error {
	return e.finish(C.wgd_device_set_mtu(e.device, C.size_t(max(mtu, 0))))
}

func (e *engine) setSocket(port uint16, mark uint32) error {
	return e.finish(C.wgd_device_set_socket(e.device, C.uint16_t(port), C.uint32_t(mark)))
}

// checkConfig returns the port and the mark that a configuration sets, each -1 if it does not.
func checkConfig(text []byte) (port, mark int64, err error) {
	var result C.wgd_config_result
	status := C.wgd_config_check(chars(text), C.size_t(len(text)), &result)
	return int64(result.listen_port), int64(result.fwmark), configError(asError(status), &result)
}

func (e *engine) set(text []byte) error {
	var result C.wgd_config_result
	status := C.wgd_device_set(e.device, chars(text), C.size_t(len(text)), &result)
	return configError(e.finish(status), &result)
}

func configError(err error, result *C.wgd_config_result) error {
	var errno syscall.Errno
	if !errors.As(err, &errno) {
		return nil
	}
	if cause := C.GoString(&result.error[0]); result.error_line > 0 {
		err = fmt.Errorf("line %d: %s", result.error_line, cause)
	} else if cause != "" {
		err = errors.New(cause)
	}
	return &IPCError{errno, err}
}

func (e *engine) get() ([]byte, error) {
	return fetch(func(text []byte, needed *C.size_t) C.int {
		return C.wgd_device_get(e.device, chars(text), C.size_t(len(text)), needed)
	})
}

// paths returns the path of every peer that has one.
func (e *engine) paths() ([]path, error) {
	return fetch(func(paths []path, needed *C.size_t) C.int {
		first := (*C.wgd_endpoint)(unsafe.SliceData(paths))
		return C.wgd_device_endpoints(e.device, first, C.size_t(len(paths)), needed)
	})
}

// fetch repeats a call until its result fits. That can grow meanwhile, so it leaves a margin.
func fetch[T any](call func([]T, *C.size_t) C.int) ([]T, error) {
	for needed := C.size_t(0); ; {
		room := make([]T, needed+needed/8+512)
		if status := call(room, &needed); status == C.WGD_OK {
			return room[:needed], nil
		} else if status != C.WGD_ENOBUFS {
			return nil, asError(status)
		}
	}
}

func chars(text []byte) *C.char {
	return (*C.char)(unsafe.Pointer(unsafe.SliceData(text)))
}

// send seals packets, and returns the output for each.
func (e *engine) send(packets, outputs []descriptor) ([]descriptor, error) {
	outputs = outputs[:len(packets)]
	from, to := unsafe.SliceData(packets), unsafe.SliceData(outputs)
	return outputs, e.finish(C.wgd_device_send(e.device, from, to, C.size_t(len(packets))))
}

// receive opens datagrams, and returns the output for each.
func (e *engine) receive(datagrams, outputs []descriptor) ([]descriptor, error) {
	outputs = outputs[:len(datagrams)]
	from, to := unsafe.SliceData(datagrams), unsafe.SliceData(outputs)
	return outputs, e.finish(C.wgd_device_receive(e.device, from, to, C.size_t(len(datagrams))))
}

// poll runs handshakes and timers. It returns the outputs that it has filled, and the time
// until the next call, which is negative if no timer runs.
func (e *engine) poll(outputs []descriptor) ([]descriptor, time.Duration, error) {
	var timeout C.int64_t
	filled := C.wgd_device_poll(e.device, &outputs[0], C.size_t(len(outputs)), &timeout)
	return outputs[:max(filled, 0)], time.Duration(timeout), asError(filled)
}

// takeEvents calls log with each event that waits.
func (e *engine) takeEvents(log func(text string, isWarning bool)) {
	var event C.wgd_event
	for C.wgd_device_next_event(e.device, &event) == 1 {
		log(C.GoString(&event.text[0]), event.level == C.WGD_WARNING)
	}
}
