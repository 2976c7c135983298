package wgdaemon

// One goroutine carries a batch all the way from the TUN device to the bind, and one for each of
// the bind's functions carries a batch back. No queue lies between, so packets keep their order
// and memory does not grow with the load. Handshakes and timers have a goroutine of their own.

import (
	"bytes"
	"errors"
	"net"
	"os"
	"slices"
	"time"

	"golang.zx2c4.com/wireguard/conn"
	"golang.zx2c4.com/wireguard/tun"
)

const (
	maxICMPErrors = 64
	pollBatchSize = 16
	// retryDelay keeps a lasting failure from using a whole core.
	retryDelay = 250 * time.Millisecond
)

// sendLoop ends when the TUN device fails, and then closes the device.
func (d *Device) sendLoop() {
	defer d.workers.Done()
	reader := newTUNReader(d.tun, readiness(d.tun), d.socket.bind.BatchSize())
	defer reader.in.release()
	out, datagrams := newBatch(reader.capacity()), make([][]byte, 0, reader.capacity())
	defer out.release()
	for {
		packets, readErr := reader.read()
		if len(packets) > 0 {
			if outputs, err := d.engine.send(packets, out.descriptors); err != nil {
				d.report("cannot seal packets", err)
			} else {
				d.transmit(out, outputs, datagrams)
			}
		}
		if errors.Is(readErr, tun.ErrTooManySegments) {
			d.log.Verbosef("dropping the rest of a read: %v", readErr)
		} else if readErr != nil {
			if !errors.Is(readErr, os.ErrClosed) {
				d.report("cannot read the TUN device", readErr)
			}
			go d.Close()
			return
		}
	}
}

// transmit passes on the outputs that the engine has written to a batch. It sends neighbours
// with one path together, and collects them in run.
func (d *Device) transmit(out *batch, outputs []descriptor, run [][]byte) {
	var to path
	for i := range outputs {
		switch output := &outputs[i]; output.kind {
		case kindDatagram:
			if *pathOf(output) != to {
				d.sendRun(run, to)
				run, to = run[:0], *pathOf(output)
			}
			run = append(run, out.output(i)[headroom:])
		case kindPacket:
			select {
			case d.icmpErrors <- bytes.Clone(out.output(i)):
			default:
			}
		}
	}
	d.sendRun(run, to)
}

func (d *Device) sendRun(datagrams [][]byte, to path) {
	if len(datagrams) == 0 {
		return
	}
	endpoint, err := d.endpoints.find(to)
	if err == nil {
		err = d.socket.send(datagrams, endpoint)
	}
	if err != nil && !isTooLong(err) && to != to.withoutLocal() {
		// The host may have lost the address that the peer last wrote to.
		if endpoint, err = d.endpoints.find(to.withoutLocal()); err == nil {
			d.endpoints.replace(to, endpoint)
			err = d.socket.send(datagrams, endpoint)
		}
	}
	if err != nil {
		d.report("cannot send to "+d.endpoints.restoreNames(to.remote().String()), err)
	}
}

// icmpLoop tells the host of packets that no peer can take. sendLoop cannot, because a write to
// netstack may wait for the next read.
func (d *Device) icmpLoop() {
	defer d.workers.Done()
	for {
		select {
		case packet := <-d.icmpErrors:
			d.deliver([][]byte{packet})
		case <-d.closing:
			return
		}
	}
}

func (d *Device) deliver(packets [][]byte) {
	for chunk := range slices.Chunk(packets, d.tun.BatchSize()) {
		_, err := d.tun.Write(chunk, headroom)
		d.report("cannot write to the TUN device", err)
	}
}

// receiveLoop ends when the bind is closed.
func (d *Device) receiveLoop(receive conn.ReceiveFunc, closing <-chan struct{}) {
	count := d.socket.bind.BatchSize()
	in, out := newBatch(count), newBatch(count)
	defer in.release()
	defer out.release()
	buffers, sizes, sources := in.slots(maxLen), make([]int, count), make([]conn.Endpoint, count)
	packets := make([][]byte, 0, count)
	for {
		n, err := receive(buffers, sizes, sources)
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			d.log.Verbosef("cannot receive: %v", err)
			select {
			case <-closing:
				return
			case <-time.After(retryDelay):
				continue
			}
		}
		datagrams := in.descriptors[:0]
		for i := range n {
			if sizes[i] > 0 {
				sources[len(datagrams)] = sources[i]
				datagrams = append(datagrams, describe(in.slot(i)[:sizes[i]]))
			}
		}
		if len(datagrams) > 0 {
			d.deliver(d.open(datagrams, sources, out, packets))
		}
	}
}

// open gives the engine datagrams, and appends the packets in them to packets.
func (d *Device) open(datagrams []descriptor, sources []conn.Endpoint, out *batch, packets [][]byte) [][]byte {
	// The engine may answer a path as soon as it has seen it, so it is added beforehand.
	var from path
	for i := range datagrams {
		if i == 0 || !isSameEndpoint(sources[i-1], sources[i]) {
			if next := d.endpoints.pathTo(sources[i]); next != from {
				from = next
				d.endpoints.add(from, sources[i])
			}
		}
		*pathOf(&datagrams[i]) = from
	}
	outputs, err := d.engine.receive(datagrams, out.descriptors)
	if err != nil {
		d.report("cannot open datagrams", err)
		return packets
	}
	var last path
	for i := range outputs {
		if from := pathOf(&datagrams[i]); outputs[i].kind != kindDropped && *from != last {
			d.endpoints.replace(*from, sources[i])
			last = *from
		}
		if outputs[i].kind == kindPacket {
			packets = append(packets, out.output(i))
		}
	}
	return packets
}

func (d *Device) pollLoop() {
	defer d.workers.Done()
	out, datagrams := newBatch(pollBatchSize), make([][]byte, 0, pollBatchSize)
	defer out.release()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-d.closing:
			return
		case <-d.engine.wake:
		case <-timer.C:
		}
		outputs, timeout, err := d.engine.poll(out.descriptors)
		if err != nil {
			d.report("cannot run handshakes and timers", err)
			timeout = retryDelay
		}
		d.transmit(out, outputs, datagrams)
		d.engine.takeEvents(d.logEvent)
		if timeout < 0 {
			timer.Stop()
		} else {
			timer.Reset(timeout)
		}
	}
}

func (d *Device) logEvent(text string, isWarning bool) {
	log := d.log.Verbosef
	if isWarning {
		log = d.log.Errorf
	}
	log("%s", d.endpoints.restoreNames(text))
}
