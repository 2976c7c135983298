package wgdaemon

import (
	"fmt"
	"net"
	"runtime"
	"strings"
	"sync"
	"testing"

	"golang.zx2c4.com/wireguard/conn"
	"golang.zx2c4.com/wireguard/tun"
)

// isTaken says whether something listens on a UDP port.
func isTaken(port string) bool {
	socket, err := net.ListenPacket("udp4", "127.0.0.1:"+port)
	if err == nil {
		socket.Close()
	}
	return err != nil
}

func TestDownFreesThePortAndUpTakesItAgain(t *testing.T) {
	client, server := connect(t, ours, stock)
	port := client.get("listen_port")
	check(t, client.Down())
	check(t, client.Down())
	expect(t, isTaken(port), false)

	rival, err := net.ListenPacket("udp4", "127.0.0.1:"+port)
	check(t, err)
	if client.Up() == nil {
		t.Fatal("the device came up on a port that is taken")
	}
	rival.Close()
	check(t, client.Up())
	check(t, client.Up())
	expect(t, client.get("listen_port"), port)
	client.echo(server, server.v4, 1000)
}

func TestTheDeviceFollowsItsTUNDevice(t *testing.T) {
	h, link := newBareHost(t, 1), newChannelTUN(nil)
	h.start(ours, link, conn.NewStdNetBind())
	port := h.get("listen_port")
	// The second event is taken only once the first has been acted on.
	link.events <- tun.EventDown
	link.events <- tun.EventMTUUpdate
	expect(t, isTaken(port), false)
	link.events <- tun.EventUp
	link.events <- tun.EventMTUUpdate
	expect(t, isTaken(port), true)
	link.Close()
	<-h.Wait()
	expect(t, isTaken(port), false)
}

func TestTrafficSurvivesChangesFromOtherGoroutines(t *testing.T) {
	client, server := connect(t, ours, ours)
	client.echo(server, server.v4, 1)
	var changers sync.WaitGroup
	other := fmt.Sprintf("public_key=%x\n", newKey(t).PublicKey().Bytes())
	for _, change := range []func() error{
		client.BindUpdate,
		func() error { return client.IpcSet("listen_port=0") },
		func() error { return server.IpcSet(other + "endpoint=127.0.0.1:9\nallowed_ip=10.1.0.0/16") },
		func() error { return server.IpcSet(other + "remove=true") },
		func() error { _, err := server.IpcGet(); return err },
	} {
		changers.Add(1)
		go func() {
			defer changers.Done()
			for range 20 {
				if err := change(); err != nil {
					t.Error(err)
				}
			}
		}()
	}
	client.echo(server, server.v4, 200_000)
	changers.Wait()
	client.echo(server, server.v6, 1000)
}

func TestCloseEndsEverythingWhateverElseIsRunning(t *testing.T) {
	for range 20 {
		d := NewDevice(newChannelTUN(nil), conn.NewStdNetBind(), nil)
		var callers sync.WaitGroup
		for _, call := range []func(){
			func() { d.Up() },
			func() { d.IpcSet("listen_port=0") },
			func() { d.IpcGet() },
			func() { d.Down() },
			d.Close,
			d.Close,
		} {
			callers.Add(1)
			go func() {
				defer callers.Done()
				call()
			}()
		}
		callers.Wait()
		<-d.Wait()
		if _, err := d.IpcGet(); err == nil || d.IpcSet("") == nil || d.Up() == nil {
			t.Fatal("a closed device took a call")
		}
		check(t, d.Down())
	}
	stacks := make([]byte, 1<<20)
	waitUntil(t, "the goroutines to end", func() bool {
		return !strings.Contains(string(stacks[:runtime.Stack(stacks, true)]), "wgdaemon.(*Device)")
	})
}
