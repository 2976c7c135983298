package wgdaemon

// The tests' hosts are netstacks, so they need no privilege. Host N is 10.0.0.N and fd00::N.

import (
	"bytes"
	"context"
	"crypto/ecdh"
	"crypto/rand"
	"fmt"
	"io"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.zx2c4.com/wireguard/conn"
	"golang.zx2c4.com/wireguard/device"
	"golang.zx2c4.com/wireguard/tun"
	"golang.zx2c4.com/wireguard/tun/netstack"
)

const patience = 30 * time.Second

// anyDevice is what a program can use of both implementations alike.
type anyDevice interface {
	IpcSet(string) error
	IpcGet() (string, error)
	IpcSetOperation(io.Reader) error
	IpcGetOperation(io.Writer) error
	Up() error
	Down() error
	BindUpdate() error
	Close()
	Wait() chan struct{}
}

type constructor func(tun.Device, conn.Bind, *device.Logger) anyDevice

func ours(t tun.Device, b conn.Bind, l *device.Logger) anyDevice  { return NewDevice(t, b, l) }
func stock(t tun.Device, b conn.Bind, l *device.Logger) anyDevice { return device.NewDevice(t, b, l) }

type host struct {
	anyDevice
	t      *testing.T
	net    *netstack.Net
	v4, v6 netip.Addr
	key    *ecdh.PrivateKey

	logMu sync.Mutex
	log   strings.Builder
}

// newBareHost has addresses, but no netstack and no device yet.
func newBareHost(t *testing.T, number byte) *host {
	return &host{t: t, v4: netip.AddrFrom4([4]byte{10, 0, 0, number}), v6: netip.AddrFrom16([16]byte{0xfd, 15: number})}
}

// newHost starts a netstack with a device that is up, and has a key and no peers.
func newHost(t *testing.T, number byte, construct constructor, bind conn.Bind) *host {
	h := newBareHost(t, number)
	tunDevice, net, err := netstack.CreateNetTUN([]netip.Addr{h.v4, h.v6}, nil, device.DefaultMTU)
	check(t, err)
	h.net = net
	h.start(construct, tunDevice, bind)
	return h
}

func (h *host) start(construct constructor, tunDevice tun.Device, bind conn.Bind) {
	logf := func(format string, args ...any) {
		h.logMu.Lock()
		defer h.logMu.Unlock()
		fmt.Fprintf(&h.log, format+"\n", args...)
	}
	h.anyDevice = construct(tunDevice, bind, &device.Logger{Verbosef: logf, Errorf: logf})
	h.t.Cleanup(func() {
		h.Close()
		if h.t.Failed() {
			h.t.Logf("the log of %v:\n%s", h.v4, h.logged())
		}
	})
	h.key = newKey(h.t)
	h.set("private_key=%x", h.key.Bytes())
	check(h.t, h.Up())
}

func newKey(t *testing.T) *ecdh.PrivateKey {
	key, err := ecdh.X25519().GenerateKey(rand.Reader)
	check(t, err)
	return key
}

// connect makes two hosts on loopback. Only the first knows where the other is.
func connect(t *testing.T, first, second constructor) (*host, *host) {
	client, server := newHost(t, 1, first, conn.NewStdNetBind()), newHost(t, 2, second, conn.NewStdNetBind())
	client.addPeer(server, "endpoint=127.0.0.1:"+server.get("listen_port"))
	server.addPeer(client, "")
	return client, server
}

func (h *host) logged() string {
	h.logMu.Lock()
	defer h.logMu.Unlock()
	return h.log.String()
}

func (h *host) set(format string, args ...any) {
	h.t.Helper()
	check(h.t, h.IpcSet(fmt.Sprintf(format, args...)))
}

// get returns the first value of a key, or nothing.
func (h *host) get(key string) string {
	h.t.Helper()
	config, err := h.IpcGet()
	check(h.t, err)
	_, rest, _ := strings.Cut("\n"+config, "\n"+key+"=")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

func (h *host) addPeer(peer *host, more string) {
	h.t.Helper()
	h.set("public_key=%x\nallowed_ip=%v/32\nallowed_ip=%v/128\n%s", peer.key.PublicKey().Bytes(), peer.v4, peer.v6, more)
}

// echo sends random bytes by TCP to an address of the peer, and expects them back.
func (h *host) echo(peer *host, address netip.Addr, size int) {
	t := h.t
	t.Helper()
	listener, err := peer.net.ListenTCPAddrPort(netip.AddrPortFrom(address, 0))
	check(t, err)
	defer listener.Close()
	go func() {
		if far, err := listener.Accept(); err == nil {
			defer far.Close()
			io.Copy(far, far)
		}
	}()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	near, err := h.net.DialContextTCPAddrPort(ctx, netip.MustParseAddrPort(listener.Addr().String()))
	check(t, err)
	defer near.Close()
	check(t, near.SetDeadline(time.Now().Add(patience)))

	sent, received := make([]byte, size), make([]byte, size)
	rand.Read(sent)
	go near.Write(sent)
	_, err = io.ReadFull(near, received)
	check(t, err)
	if !bytes.Equal(sent, received) {
		t.Fatal("the bytes changed on the way")
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, and wanted %v", got, want)
	}
}

func waitUntil(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("waited in vain for", what)
		}
	}
}
