package wgdaemon

import (
	"bytes"
	"errors"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"

	"golang.zx2c4.com/wireguard/conn"
	"golang.zx2c4.com/wireguard/tun"
)

// A channelTUN reads whole batches from a channel, and writes single packets to another.
type channelTUN struct {
	tun.Device
	outbound chan [][]byte
	inbound  func(packet []byte)
	events   chan tun.Event
	closed   chan struct{}
	close    func()
}

const channelBatchSize = 4

func newChannelTUN(inbound func([]byte)) *channelTUN {
	c := &channelTUN{outbound: make(chan [][]byte), inbound: inbound, events: make(chan tun.Event), closed: make(chan struct{})}
	c.close = sync.OnceFunc(func() {
		close(c.closed)
		close(c.events)
	})
	return c
}

func (c *channelTUN) Read(buffers [][]byte, sizes []int, offset int) (int, error) {
	select {
	case packets := <-c.outbound:
		for i, packet := range packets {
			sizes[i] = copy(buffers[i][offset:], packet)
		}
		return len(packets), nil
	case <-c.closed:
		return 0, os.ErrClosed
	}
}

func (c *channelTUN) Write(buffers [][]byte, offset int) (int, error) {
	for _, buffer := range buffers {
		c.inbound(bytes.Clone(buffer[offset:]))
	}
	return len(buffers), nil
}

func (c *channelTUN) Close() error             { c.close(); return nil }
func (c *channelTUN) MTU() (int, error)        { return 1420, nil }
func (c *channelTUN) Events() <-chan tun.Event { return c.events }
func (c *channelTUN) BatchSize() int           { return channelBatchSize }

// A relay joins binds in memory. Their endpoints are names, which may look like addresses.
type relay map[string]*relayBind

type relayBind struct {
	conn.Bind
	relay  relay
	name   string
	inbox  chan letter
	closed chan struct{}
	// mark is what was last set. The mark 13 is refused.
	mark uint32
	// local is the netip.Addr at which datagrams arrive. No other can be sent from.
	local atomic.Value
	// source is the netip.Addr that the last datagram was sent from.
	source atomic.Value
}

type letter struct {
	from     string
	datagram []byte
}

type relayEndpoint struct {
	conn.Endpoint
	// A slice, so that the package cannot get away with comparing endpoints.
	name  []byte
	local netip.Addr
}

func newRelay(names ...string) relay {
	r := relay{}
	for _, name := range names {
		r[name] = &relayBind{relay: r, name: name, inbox: make(chan letter, 1024)}
		r[name].local.Store(netip.Addr{})
	}
	return r
}

func (b *relayBind) Open(uint16) ([]conn.ReceiveFunc, uint16, error) {
	closed := make(chan struct{})
	b.closed, b.mark = closed, 0
	receive := func(buffers [][]byte, sizes []int, sources []conn.Endpoint) (int, error) {
		select {
		case letter := <-b.inbox:
			// A bind may leave a slot empty.
			sizes[0], sources[0] = 0, nil
			sizes[1] = copy(buffers[1], letter.datagram)
			sources[1] = relayEndpoint{name: []byte(letter.from), local: b.local.Load().(netip.Addr)}
			return 2, nil
		case <-closed:
			return 0, net.ErrClosed
		}
	}
	return []conn.ReceiveFunc{receive}, 1, nil
}

func (b *relayBind) Send(datagrams [][]byte, to conn.Endpoint) error {
	if len(datagrams) > b.BatchSize() {
		panic("the batch is too large")
	}
	if to.SrcIP().IsValid() && to.SrcIP() != b.local.Load() {
		return os.ErrInvalid
	}
	b.source.Store(to.SrcIP())
	for _, datagram := range datagrams {
		select {
		case b.relay[to.DstToString()].inbox <- letter{b.name, bytes.Clone(datagram)}:
		default:
		}
	}
	return nil
}

func (b *relayBind) ParseEndpoint(name string) (conn.Endpoint, error) {
	if b.relay[name] == nil {
		return nil, errors.New("no such name")
	}
	return relayEndpoint{name: []byte(name)}, nil
}

func (b *relayBind) SetMark(mark uint32) error {
	if mark == 13 {
		return os.ErrPermission
	}
	b.mark = mark
	return nil
}

func (b *relayBind) Close() error   { close(b.closed); return nil }
func (b *relayBind) BatchSize() int { return 2 }

func (e relayEndpoint) DstToString() string { return string(e.name) }
func (e relayEndpoint) DstIP() netip.Addr   { return netip.Addr{} }
func (e relayEndpoint) SrcIP() netip.Addr   { return e.local }
