package overview

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/rmproxy/rmproxy/internal/admin"
	"github.com/rmproxy/rmproxy/internal/admin/client"
)

// Status prints every workload, or the named one.
func (c *Cluster) Status(ctx context.Context, out io.Writer, workload string, asJSON bool) error {
	survey, err := c.Survey(ctx)
	if err != nil {
		return err
	}
	return client.PrintSurvey(out, survey, workload, asJSON)
}

// Act resets, pauses or resumes a workload at every proxy that has it, and prints the state that it is then in.
func (c *Cluster) Act(ctx context.Context, out io.Writer, workload, action string) error {
	survey, err := c.Survey(ctx)
	if err != nil {
		return err
	}
	return client.ActOnSurvey(out, survey, workload, func(pod string) (admin.Workload, error) { return c.Order(ctx, pod, workload, action) })
}

// Serve has the status page of all the proxies on a loopback address until ctx ends, and prints where.
func (c *Cluster) Serve(ctx context.Context, out io.Writer, address string) error {
	if at, err := netip.ParseAddrPort(address); err != nil || !at.Addr().IsLoopback() {
		return fmt.Errorf("--listen: got %q, want a loopback address such as 127.0.0.1:7472, since the page acts with your rights", address)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	defer listener.Close()
	if _, err := c.Survey(ctx); err != nil {
		return err
	}
	secret := rand.Text()
	server := &http.Server{Handler: under(secret, admin.NewSurveyPage(c)), ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	const intro = "Status page for %s:\n\n  http://%s/%s/\n\nWhoever has this address on this machine acts with your rights. Ctrl-C ends it.\n"
	if _, err := fmt.Fprintf(out, intro, c.scope(), listener.Addr(), secret); err != nil {
		return err
	}
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// under keeps out the machine's other users, and pages of other sites. A cookie would go to every port of the host.
func under(secret string, page http.Handler) http.Handler {
	page = http.StripPrefix("/"+secret, page)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		offered, _, slash := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
		switch {
		case subtle.ConstantTimeCompare([]byte(offered), []byte(secret)) != 1:
			http.Error(w, "open the address that rmproxy status --serve has printed: each run has a new one", http.StatusForbidden)
		case !slash:
			http.Redirect(w, r, "/"+secret+"/", http.StatusFound)
		default:
			page.ServeHTTP(w, r)
		}
	})
}
