package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// chat answers each message with itself and the caller's credential, and ends with a status that quotes that too.
func chat(_ any, stream grpc.ServerStream) error {
	auth := strings.Join(metadata.ValueFromIncomingContext(stream.Context(), "authorization"), "")
	for {
		var m wrapperspb.StringValue
		if stream.RecvMsg(&m) != nil {
			return status.Error(codes.Aborted, "bye "+auth)
		}
		if err := stream.SendMsg(wrapperspb.String(m.Value + auth)); err != nil {
			return err
		}
	}
}

func TestGRPC(t *testing.T) {
	l := newLab(t, "allow web example.test on /chat.Chat/*"+withToken, grpc.NewServer(grpc.UnknownServiceHandler(chat)).ServeHTTP)
	l.write("token", "REAL-token-that-is-as-long-as-its-placeholder")
	l.proxy.SetPolicy(l.load("allow web example.test on /chat.Chat/*\ncredential long token hosts=api.example.test env=T from=file:token"))
	placeholder := l.vault.Placeholders()["long"]
	open := func(target, method string, options ...grpc.CallOption) grpc.ClientStream {
		security, ctx := insecure.NewCredentials(), t.Context()
		if strings.HasSuffix(target, ":443") {
			security, ctx = credentials.NewTLS(&tls.Config{RootCAs: l.roots}), metadata.AppendToOutgoingContext(ctx, "authorization",
				"Bearer "+placeholder)
		}
		conn := must(grpc.NewClient("passthrough:///"+target, grpc.WithTransportCredentials(security), grpc.WithNoProxy(),
			grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) { return l.dial(ctx, "tcp", address) })))
		t.Cleanup(func() { conn.Close() })
		return must(conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method, options...))
	}
	var reply wrapperspb.StringValue
	err := open("api.example.test:443", "/admin.Admin/Drop").RecvMsg(&reply)
	if status.Code(err) != codes.PermissionDenied || !strings.Contains(err.Error(), "default deny") {
		t.Errorf("a refused call: %v", err)
	}
	l.wantSeen()

	for _, c := range []struct {
		stream grpc.ClientStream
		auth   string
	}{
		{open("api.example.test:443", "/chat.Chat/Talk"), "Bearer " + placeholder},
		{open("api.example.test:443", "/chat.Chat/Talk", grpc.UseCompressor(gzip.Name)), "Bearer " + placeholder},
		{open("plain.example.test:80", "/chat.Chat/Talk"), ""},
	} {
		for _, word := range []string{"one", "ends like " + placeholder[:8], "three"} {
			err := errors.Join(c.stream.SendMsg(wrapperspb.String(word)), c.stream.RecvMsg(&reply))
			if err != nil || reply.Value != word+c.auth {
				t.Fatalf("got %q, %v", reply.Value, err)
			}
		}
		c.stream.CloseSend()
		s := status.Convert(c.stream.RecvMsg(&reply))
		if s.Code() != codes.Aborted || strings.TrimSpace(s.Message()) != strings.TrimSpace("bye "+c.auth) {
			t.Errorf("the trailer says %v", s)
		}
	}
	if seen := strings.Join(snapshot(l, &l.seen), "\n"); strings.Count(seen, "Bearer REAL-token") != 2 {
		t.Errorf("the origin saw %s", seen)
	}
}

func TestWebSocket(t *testing.T) {
	ended := make(chan error, 1)
	l := newLab(t, "allow web ro.example.test read-only\nallow web example.test"+withToken, func(w http.ResponseWriter, r *http.Request) {
		conn := must(websocket.Accept(w, r, &websocket.AcceptOptions{CompressionMode: websocket.CompressionContextTakeover}))
		conn.SetReadLimit(-1)
		for {
			kind, message, err := conn.Read(r.Context())
			if err != nil {
				ended <- err
				return
			}
			if r.Host == "paste.example.test" {
				t.Errorf("the origin was sent %q", message)
			}
			conn.Write(r.Context(), kind, append(message, r.Header.Get("Authorization")...))
		}
	})
	ctx := t.Context()
	l.useHTTP1()
	_, resp, _ := websocket.Dial(ctx, "wss://ro.example.test", &websocket.DialOptions{HTTPClient: l.client})
	l.wantRefused(resultOf(resp, nil), "p.rules:1", "(write)")

	auth := "Bearer " + l.placeholder
	conn, _, err := websocket.Dial(ctx, "wss://api.example.test/v1/live", &websocket.DialOptions{
		HTTPClient: l.client, HTTPHeader: http.Header{"Authorization": {auth}}, CompressionMode: websocket.CompressionContextTakeover,
	})
	if err != nil {
		t.Fatal(err)
	}
	conn.SetReadLimit(-1)
	for _, size := range []int{0, 200, 70_000, 3*maxHead - 10} {
		conn.Write(ctx, websocket.MessageBinary, []byte(noise(size)))
		if kind, got, err := conn.Read(ctx); err != nil || kind != websocket.MessageBinary || string(got) != noise(size)+auth {
			t.Fatalf("%d bytes came back as %d: %v", size, len(got), err)
		}
	}
	conn.CloseRead(ctx)
	if err := errors.Join(conn.Ping(ctx), conn.Close(4001, "done")); err != nil || websocket.CloseStatus(<-ended) != 4001 {
		t.Errorf("the ping or the close did not pass: %v", err)
	}
	l.wantSeen("GET api.example.test/v1/live Bearer " + realToken)

	conn, _, _ = websocket.Dial(ctx, "wss://paste.example.test", &websocket.DialOptions{HTTPClient: l.client})
	conn.Write(ctx, websocket.MessageText, []byte(l.placeholder))
	if _, got, err := conn.Read(ctx); err == nil || <-ended == nil || len(snapshot(l, &l.trips)) != 1 {
		t.Errorf("a placeholder in a message: %q, %v", got, err)
	}
}
