package wgdaemon

// The engine reads and writes the control protocol's text. This file acts only on the three
// keys that concern the bind: listen_port, fwmark and endpoint.

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"

	"golang.zx2c4.com/wireguard/conn"
)

// maxRequestLen is room for a million peers.
const maxRequestLen = 512 << 20

// An IPCError says why an operation of the control protocol failed.
type IPCError struct {
	errno syscall.Errno
	cause error
}

func (e *IPCError) Error() string {
	return fmt.Sprintf("IPC error %d: %v", e.ErrorCode(), e.cause)
}

// Unwrap returns the cause.
func (e *IPCError) Unwrap() error {
	return e.cause
}

// ErrorCode returns the negative of a Linux error number, as wireguard-go does.
func (e *IPCError) ErrorCode() int64 {
	return -int64(e.errno)
}

// asIPCError gives an error the number of its cause, or else EIO.
func asIPCError(err error) error {
	if _, ok := err.(*IPCError); ok || err == nil {
		return err
	}
	errno := syscall.EIO
	errors.As(err, &errno)
	return &IPCError{errno, err}
}

// IpcSet applies all of a configuration, or none of it. The text is the body of a "set" in
// WireGuard's control protocol. An error is an [*IPCError].
func (d *Device) IpcSet(config string) error {
	text, configured, err := d.parseEndpoints(config)
	defer clear(text)
	if err != nil {
		return err
	}
	port, mark, err := checkConfig(text)
	if err != nil {
		return err
	}
	return asIPCError(d.whileOpen(func() error {
		if port < 0 && mark < 0 {
			return d.endpoints.configure(text, configured)
		}
		oldPort, oldMark := d.port, d.mark
		if port < 0 {
			port = int64(oldPort)
		}
		if mark < 0 {
			mark = int64(oldMark)
		}
		err := d.changeSocket(uint16(port), uint32(mark))
		if err == nil {
			err = d.endpoints.configure(text, configured)
		}
		if err != nil {
			if undoErr := d.changeSocket(oldPort, oldMark); undoErr != nil {
				return errors.Join(err, undoErr)
			}
		}
		return err
	}))
}

// parseEndpoints has the bind read each endpoint, and writes its path's address in its place.
func (d *Device) parseEndpoints(config string) ([]byte, map[path]conn.Endpoint, error) {
	const key = "endpoint="
	text, configured := make([]byte, 0, len(config)), map[path]conn.Endpoint{}
	for i, line := range strings.SplitAfter(config, "\n") {
		if value, ok := strings.CutPrefix(line, key); ok {
			endpoint, err := d.socket.bind.ParseEndpoint(strings.TrimRight(value, "\r\n"))
			if err != nil {
				return text, nil, &IPCError{syscall.EINVAL, fmt.Errorf("line %d: bad endpoint: %w", i+1, err)}
			}
			p := d.endpoints.pathTo(endpoint).withoutLocal()
			configured[p] = endpoint
			line = key + p.remote().String() + "\n"
		}
		text = append(text, line...)
	}
	return text, configured, nil
}

// IpcGet returns the body of the reply to a "get", which includes the private and preshared
// keys. An error is an [*IPCError].
func (d *Device) IpcGet() (config string, err error) {
	err = d.whileOpen(func() error {
		text, err := d.engine.get()
		defer clear(text)
		config = d.endpoints.restoreNames(string(text))
		return err
	})
	return config, asIPCError(err)
}

// IpcSetOperation does as [Device.IpcSet] with the lines of r, up to an empty one or the end.
func (d *Device) IpcSetOperation(r io.Reader) error {
	config, err := readBody(bufio.NewReader(r))
	if err != nil && err != io.EOF {
		return asIPCError(err)
	}
	return d.IpcSet(config)
}

// IpcGetOperation writes what [Device.IpcGet] returns.
func (d *Device) IpcGetOperation(w io.Writer) error {
	config, err := d.IpcGet()
	if err == nil {
		_, err = io.WriteString(w, config)
	}
	return asIPCError(err)
}

// IpcHandle answers the requests of one client of the control socket, such as wg, and closes the
// connection. A request that breaks off before its empty line is not applied.
func (d *Device) IpcHandle(client net.Conn) {
	defer client.Close()
	requests := bufio.NewReader(client)
	for {
		request, err := readBody(requests)
		if err != nil {
			if request != "" {
				d.report("cannot read a whole request", err)
			}
			return
		}
		switch operation, body, _ := strings.Cut(request, "\n"); {
		case operation == "set=1":
			err = d.IpcSet(body)
		case operation == "get=1" && body == "":
			err = d.IpcGetOperation(client)
		default:
			err = &IPCError{syscall.EINVAL, errors.New("a request is get=1 alone, or begins with set=1")}
		}
		var code int64
		if refusal, ok := err.(*IPCError); ok {
			d.report("refusing a request", err)
			code = refusal.ErrorCode()
		}
		if _, err := fmt.Fprintf(client, "errno=%d\n\n", code); err != nil {
			return
		}
	}
}

// readBody returns the lines before the next empty one, each ending in a bare newline. If the
// input ends first, it returns what came and [io.EOF].
func readBody(r *bufio.Reader) (string, error) {
	var body strings.Builder
	for body.Len() < maxRequestLen {
		line, err := r.ReadSlice('\n')
		if err == bufio.ErrBufferFull {
			return string(line), &IPCError{syscall.EPROTO, errors.New("a line is too long")}
		}
		line = bytes.TrimRight(line, "\r\n")
		if len(line) > 0 {
			body.Write(line)
			body.WriteByte('\n')
		}
		if len(line) == 0 || err != nil {
			return body.String(), err
		}
	}
	return body.String(), &IPCError{syscall.E2BIG, errors.New("the request is too long")}
}
