package wgdaemon

import (
	"encoding/binary"
	"errors"
	"hash/maphash"
	"net/netip"
	"regexp"
	"sync"

	"golang.zx2c4.com/wireguard/conn"
)

// sweepInterval is the fewest new paths between two sweeps. It exceeds the depth of the
// engine's handshake queues, so that a path outlasts the wait for its answer.
const sweepInterval = 4096

// A stand-in address is in 100::/8, which is reserved and never routed.
var standInPattern = regexp.MustCompile(`\[1[[:xdigit:]]{2}:[[:xdigit:]:]+\]:1\b`)

// endpoints translates between a bind's endpoints and the engine's paths.
//
// The engine alone decides where a peer is. But only the bind's own value can be sent to,
// because that may hold a source address, a connection or a relay. So the table remembers the
// value that each path came from. An endpoint that is no plain address and port, such as a
// name, gets a stand-in address.
//
// Anyone who can send a datagram adds a path. A sweep drops those that no peer is using and that
// are older than the sweep before, so the size is bounded by the number of peers.
type endpoints struct {
	bind   conn.Bind
	engine *engine
	seed   maphash.Seed

	mu      sync.Mutex
	known   map[path]knownEndpoint
	sweeps  uint64
	sweepAt int
}

type knownEndpoint struct {
	conn.Endpoint
	// sweeps is how many there had been when the path was added, or last found in use.
	sweeps uint64
}

func newEndpoints(bind conn.Bind, engine *engine) *endpoints {
	return &endpoints{
		bind:    bind,
		engine:  engine,
		seed:    maphash.MakeSeed(),
		known:   map[path]knownEndpoint{},
		sweepAt: sweepInterval,
	}
}

func (e *endpoints) pathTo(endpoint conn.Endpoint) path {
	if standard, ok := endpoint.(*conn.StdNetEndpoint); ok && standard.Addr().Zone() == "" {
		return newPath(standard.AddrPort, standard.SrcIP(), uint32(standard.SrcIfidx()))
	}
	name := endpoint.DstToString()
	if remote, err := netip.ParseAddrPort(name); err == nil && remote.Addr().Zone() == "" {
		return newPath(remote, endpoint.SrcIP(), 0)
	}
	// The engine limits handshakes by the first half of an address, so that follows the host.
	var standIn [16]byte
	binary.BigEndian.PutUint64(standIn[:8], maphash.Bytes(e.seed, endpoint.DstIP().AsSlice()))
	binary.BigEndian.PutUint64(standIn[8:], maphash.String(e.seed, name))
	standIn[0] = 1
	return newPath(netip.AddrPortFrom(netip.AddrFrom16(standIn), 1), netip.Addr{}, 0)
}

// isSameEndpoint spares a run of datagrams from one peer the work of pathTo. It can tell only for
// wireguard-go's own endpoints, and is false for others.
func isSameEndpoint(first, second conn.Endpoint) bool {
	a, _ := first.(*conn.StdNetEndpoint)
	b, _ := second.(*conn.StdNetEndpoint)
	return a != nil && b != nil && a.AddrPort == b.AddrPort && a.SrcIP() == b.SrcIP() && a.SrcIfidx() == b.SrcIfidx()
}

// add remembers an endpoint unless its path has one already.
func (e *endpoints) add(p path, endpoint conn.Endpoint) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if _, ok := e.known[p]; !ok {
		e.known[p] = knownEndpoint{endpoint, e.sweeps}
		e.sweepIfFull()
	}
}

// replace changes the endpoint of a known path. The path gets no younger, or a stranger could
// keep any number of them alive.
func (e *endpoints) replace(p path, endpoint conn.Endpoint) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if known, ok := e.known[p]; ok {
		e.known[p] = knownEndpoint{endpoint, known.sweeps}
	}
}

// configure gives the engine a configuration and remembers the endpoints in it, as one step.
func (e *endpoints) configure(text []byte, configured map[path]conn.Endpoint) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.engine.set(text); err != nil {
		return err
	}
	for p, endpoint := range configured {
		e.known[p] = knownEndpoint{endpoint, e.sweeps}
	}
	e.sweepIfFull()
	return nil
}

// find returns the endpoint to send to. The engine drops a path's local address when that may
// be stale, and the bind then makes an endpoint without one.
func (e *endpoints) find(p path) (conn.Endpoint, error) {
	if endpoint, ok := e.lookUp(p); ok {
		return endpoint, nil
	}
	remote := p.remote().String()
	if standInPattern.MatchString(remote) {
		return nil, errors.New("newer endpoints have taken its place")
	}
	endpoint, err := e.bind.ParseEndpoint(remote)
	if err == nil {
		e.add(p, endpoint)
	}
	return endpoint, err
}

func (e *endpoints) lookUp(p path) (conn.Endpoint, bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	known, ok := e.known[p]
	return known.Endpoint, ok
}

// restoreNames replaces each stand-in address in a text of the engine's by what it stands for.
func (e *endpoints) restoreNames(text string) string {
	return standInPattern.ReplaceAllStringFunc(text, func(standIn string) string {
		remote, _ := netip.ParseAddrPort(standIn)
		if endpoint, ok := e.lookUp(newPath(remote, netip.Addr{}, 0)); ok {
			return endpoint.DstToString()
		}
		return standIn
	})
}

func (e *endpoints) sweepIfFull() {
	if len(e.known) < e.sweepAt {
		return
	}
	// If this fails, the engine is broken, and the table must still keep its bound.
	inUse, _ := e.engine.paths()
	for _, p := range inUse {
		for _, p := range [...]path{p, p.withoutLocal()} {
			if known, ok := e.known[p]; ok {
				e.known[p] = knownEndpoint{known.Endpoint, e.sweeps}
			}
		}
	}
	for p, known := range e.known {
		if known.sweeps != e.sweeps {
			delete(e.known, p)
		}
	}
	e.sweeps++
	e.sweepAt = len(e.known) + max(sweepInterval, len(inUse))
}
