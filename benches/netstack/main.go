// Command netstack is the benchmarks' baseline for wg-daemon proxy. It forwards
// one local TCP port through wireguard-go and its userspace stack, as wireproxy
// does.
//
// Usage: netstack ADDRESS LISTEN TARGET SETTINGS
//
// ADDRESS is its own in the tunnel. SETTINGS is a file in the text of the
// control protocol.
package main

import (
	"io"
	"log"
	"net"
	"net/netip"
	"os"

	"golang.zx2c4.com/wireguard/conn"
	"golang.zx2c4.com/wireguard/device"
	"golang.zx2c4.com/wireguard/tun/netstack"
)

type stream interface {
	io.ReadWriteCloser
	CloseWrite() error
}

func main() {
	if len(os.Args) != 5 {
		log.Fatal("usage: netstack ADDRESS LISTEN TARGET SETTINGS")
	}
	own, target := netip.MustParseAddr(os.Args[1]), netip.MustParseAddrPort(os.Args[3])
	link, network, err := netstack.CreateNetTUN([]netip.Addr{own}, nil, device.DefaultMTU)
	check(err)
	tunnel := device.NewDevice(link, conn.NewDefaultBind(), device.NewLogger(device.LogLevelError, ""))
	settings, err := os.Open(os.Args[4])
	check(err)
	check(tunnel.IpcSetOperation(settings))
	check(tunnel.Up())

	listener, err := net.Listen("tcp", os.Args[2])
	check(err)
	log.Print("listening on ", listener.Addr())
	for {
		client, err := listener.Accept()
		check(err)
		go forward(client.(*net.TCPConn), network, target)
	}
}

func forward(client stream, network *netstack.Net, target netip.AddrPort) {
	defer client.Close()
	server, err := network.DialTCPAddrPort(target)
	if err != nil {
		log.Print(err)
		return
	}
	defer server.Close()
	sent := make(chan struct{})
	go func() {
		pass(server, client)
		close(sent)
	}()
	pass(client, server)
	<-sent
}

// pass copies one direction to its end. A failure ends it too, and the
// benchmark's client reports that.
func pass(to, from stream) {
	_, _ = io.Copy(to, from)
	_ = to.CloseWrite()
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
