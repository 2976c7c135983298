package wgdaemon

import (
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.zx2c4.com/wireguard/conn"
	"golang.zx2c4.com/wireguard/device"
)

var peerLine = "public_key=" + strings.Repeat("09", 32) + "\n"

func TestAConfigurationReadsBackAsFromWireguardGo(t *testing.T) {
	config := "private_key=" + strings.Repeat("48", 32) + "\r\nlisten_port=7\r\nfwmark=8\r\n" + peerLine +
		"endpoint=[::1]:9\r\npersistent_keepalive_interval=25\nallowed_ip=fd00::/8\n"
	for i := range 200 {
		config += fmt.Sprintf("allowed_ip=10.%d.0.0/16\n", i)
	}
	var replies []string
	for _, construct := range []constructor{ours, stock} {
		h := construct(newChannelTUN(nil), conn.NewStdNetBind(), device.NewLogger(device.LogLevelError, ""))
		defer h.Close()
		check(t, h.IpcSetOperation(strings.NewReader(config+"\nthis is not read")))
		var reply strings.Builder
		check(t, h.IpcGetOperation(&reply))
		replies = append(replies, strings.Join(slices.Sorted(slices.Values(strings.Fields(reply.String()))), "\n"))
	}
	expect(t, replies[0], replies[1])
}

func TestARefusedConfigurationChangesNothing(t *testing.T) {
	client, server := connect(t, stock, ours)
	before, err := server.IpcGet()
	check(t, err)
	const start = "replace_peers=true\nlisten_port=0\n"
	for _, c := range []struct {
		config string
		errno  syscall.Errno
		cause  string
	}{
		{start + "private_key=12", syscall.EINVAL, "line 3: a key is 64 hexadecimal digits"},
		{start + "nonsense", syscall.EPROTO, "line 3: no '='"},
		{start + "fwmark=1\x00", syscall.EINVAL, "line 3: "},
		{start + peerLine + "endpoint=nowhere", syscall.EINVAL, "line 4: bad endpoint"},
		{start + "\n" + peerLine, syscall.EINVAL, "line 4: it follows the empty line"},
		{start + "listen_port=" + client.get("listen_port"), syscall.EADDRINUSE, "cannot open port"},
	} {
		err, ok := server.IpcSet(c.config).(*IPCError)
		if !ok || err.ErrorCode() != -int64(c.errno) || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("%q gave %v", c.config, err)
		}
		after, _ := server.IpcGet()
		expect(t, after, before)
	}
	client.echo(server, server.v4, 1000)
}

func TestTheMarkReachesTheBindEachTimeThatItOpens(t *testing.T) {
	bind := newRelay("a")["a"]
	h := newHost(t, 1, ours, bind)
	h.set("fwmark=7")
	expect(t, bind.mark, 7)
	for _, refused := range []string{"fwmark=13", "fwmark=13\nlisten_port=5"} {
		expect(t, h.IpcSet(refused) != nil, true)
		expect(t, h.get("fwmark"), "7")
		expect(t, bind.mark, 7)
	}
	check(t, h.BindUpdate())
	expect(t, bind.mark, 7)
	h.set("fwmark=0")
	expect(t, bind.mark, 0)
}

// A script is a client that says its requests and then hangs up.
type script struct {
	net.Conn
	requests io.Reader
	replies  strings.Builder
}

func (s *script) Read(buffer []byte) (int, error)  { return s.requests.Read(buffer) }
func (s *script) Write(buffer []byte) (int, error) { return s.replies.Write(buffer) }
func (s *script) Close() error                     { return nil }

func TestTheControlSocketAnswersWholeRequestsOnly(t *testing.T) {
	d := NewDevice(newChannelTUN(nil), conn.NewStdNetBind(), nil)
	defer d.Close()
	for _, exchange := range [][2]string{
		{"set=1\nfwmark=1\n\nget=1\r\n\r\n", "errno=0\n\nfwmark=1\nerrno=0\n\n"},
		{"set=1\nfwmark=x\n\nget=1\nmore\n\nput=1\n\n", strings.Repeat("errno=-22\n\n", 3)},
		{"set=1\nfwmark=2\n", ""},
		{"set=1\nfwmark=" + strings.Repeat("0", 10_000) + "3\n\n", ""},
		{"get=1\n\n", "fwmark=1\nerrno=0\n\n"},
	} {
		client := &script{requests: strings.NewReader(exchange[0])}
		d.IpcHandle(client)
		expect(t, client.replies.String(), exchange[1])
	}
}
