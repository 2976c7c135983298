// This is a WireGuard daemon made of wireguard-go's TUN device, bind and control socket, with
// wg-daemon's engine between them. Configure it with wg.
package main

import (
	"context"
	"flag"
	"log"
	"os/signal"
	"syscall"

	"golang.zx2c4.com/wireguard/conn"
	"golang.zx2c4.com/wireguard/device"
	"golang.zx2c4.com/wireguard/ipc"
	"golang.zx2c4.com/wireguard/tun"

	"wgdaemon"
)

func main() {
	flag.Bool("f", true, "stay in the foreground, as it always does")
	flag.Parse()
	if flag.NArg() != 1 {
		log.Fatal("give the name of one interface")
	}
	if err := serve(flag.Arg(0)); err != nil {
		log.Fatal(err)
	}
}

func serve(name string) error {
	stopped, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	tunDevice, err := tun.CreateTUN(name, device.DefaultMTU)
	if err != nil {
		return err
	}
	// With wireguard-go alone, this would be device.NewDevice.
	dev := wgdaemon.NewDevice(tunDevice, conn.NewDefaultBind(), device.NewLogger(device.LogLevelVerbose, ""))
	defer dev.Close()

	file, err := ipc.UAPIOpen(name)
	if err != nil {
		return err
	}
	control, err := ipc.UAPIListen(name, file)
	if err != nil {
		return err
	}
	defer control.Close()
	go func() {
		defer stop()
		for {
			client, err := control.Accept()
			if err != nil {
				return
			}
			go dev.IpcHandle(client)
		}
	}()

	select {
	case <-stopped.Done():
	case <-dev.Wait():
	}
	return nil
}
