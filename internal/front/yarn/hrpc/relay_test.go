package hrpc

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func refuse(context.Context, string, string) (net.Conn, error) { return nil, errors.New("refused") }

func quietRelay() *Relay { return New(Options{Log: slog.New(slog.DiscardHandler)}) }

func TestUnreachableServerIsLoggedSparingly(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		r.options.Dial = refuse
		for range 2 {
			for range 3 {
				r.knock().wantClosed()
			}
			r.wantLog("level=INFO")
			time.Sleep(unreachableInterval)
		}
	})
}

// Only real sockets tell a reset from a close.
func TestRefusedClientReadsAnOrderlyEnd(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	client, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	r := quietRelay()
	r.options.Dial = refuse
	defer r.Close()
	defer client.Close()
	if _, err := io.WriteString(client, saslPreamble); err != nil {
		t.Fatal(err)
	}
	go func() { _ = r.Serve(l) }()
	if _, err := client.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the client read %v, want EOF", err)
	}
}

func TestFloodIsBounded(t *testing.T) {
	withRig(t, pass, func(r *rig) {
		client, server := r.loginPlain()
		var last *peer
		for range maxConnections - 1 {
			last, _ = r.loginPlain()
		}
		for range faultBurst + 90 {
			r.knock().wantClosed()
		}
		r.wantLog(slices.Repeat([]string{"256 connections are open already"}, faultBurst)...)
		time.Sleep(faultInterval)
		r.knock().wantClosed()
		r.wantLog("unlogged=90")

		roundTrip(client, server)
		last.Close()
		synctest.Wait()
		roundTrip(r.loginPlain())
	})
}

func TestCloseLetsCallsFinishBriefly(t *testing.T) {
	withRig(t, pass, func(r *rig) {
		idle, _ := r.loginPlain()
		client, server := r.loginPlain()
		client.tell(server, callFrame(1, "m", ""))
		stuck, stuckServer := r.loginPlain()
		stuck.tell(stuckServer, callFrame(1, "m", ""))

		start, took := time.Now(), make(chan time.Duration)
		go func() {
			r.Close()
			took <- time.Since(start)
		}()
		<-r.closed
		idle.wantClosed()
		time.Sleep(closeGrace / 2)
		server.tell(client, replyFrame(1, "in time"))
		client.wantClosed()
		if d := <-took; d != closeGrace {
			r.t.Errorf("Close took %v, want %v", d, closeGrace)
		}
		stuck.wantClosed()
		stuckServer.wantClosed()
		r.wantLog()
	})
}

func TestServeAfterClose(t *testing.T) {
	r := quietRelay()
	r.Close()
	l := pipeListener{&rig{closed: make(chan struct{})}}
	if err := r.Serve(l); err != nil {
		t.Errorf("Serve returned %v", err)
	}
	if err := quietRelay().Serve(closedListener{l}); !errors.Is(err, net.ErrClosed) {
		t.Errorf("Serve on the closed listener returned %v", err)
	}
}

type closedListener struct{ net.Listener }

func (closedListener) Close() error { return net.ErrClosed }
