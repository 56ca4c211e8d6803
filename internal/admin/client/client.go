// Package client is the command line's side of the admin routes.
package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rmproxy/rmproxy/internal/admin"
)

const (
	timeout        = 10 * time.Second
	maxAnswerBytes = 64 << 20
	maxReasonBytes = 300
	// clockTolerance is what the Date header's whole seconds and a slow answer can explain.
	clockTolerance = 2 * time.Second
)

const undecided = "It may have taken effect, or may yet: `rmproxy status` shows the state"

// A Client talks to one proxy, and words its answers for a terminal.
type Client struct {
	base  string
	token string
	http  *http.Client
	// unanswered, if set, words the error of a call that had no answer.
	unanswered func(error) error
}

// New returns a client of the admin listener at a URL or HOST:PORT. tokenFile may be empty.
func New(address, tokenFile string) (*Client, error) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || u.RawQuery+u.Fragment != "" {
		return nil, errors.New("--admin or $RMPROXY_ADMIN: want an http or https URL without a user or a query, or HOST:PORT")
	}
	c := &Client{base: strings.TrimRight(u.String(), "/"), http: &http.Client{
		Timeout: timeout,
		// A redirect would turn a change into a GET, whose success means nothing.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	if tokenFile != "" {
		if c.token, err = admin.ReadToken(tokenFile); err != nil {
			return nil, fmt.Errorf("--token-file: %w", err)
		}
	}
	return c, nil
}

// Status prints every workload, or the named one.
func (c *Client) Status(ctx context.Context, out io.Writer, workload string, asJSON bool) error {
	list, now, err := call[admin.Workloads](ctx, c, http.MethodGet, "")
	if err != nil {
		return err
	}
	if list.Workloads == nil {
		return fmt.Errorf("%s is not rmproxy's admin listener: its answer lists no workloads", c.base)
	}
	if workload != "" {
		list.Workloads = slices.DeleteFunc(list.Workloads, func(s admin.Workload) bool { return s.Name != workload })
		if len(list.Workloads) == 0 {
			return fmt.Errorf("no workload is named %q; `rmproxy status` lists them", workload)
		}
	}
	var text string
	switch {
	case asJSON:
		text, err = indented(list)
	case workload != "":
		text = notices(list.Notices) + portrait(list.Workloads[0], now)
	default:
		text = notices(list.Notices) + table(list.Workloads, now)
	}
	if err == nil {
		_, err = io.WriteString(out, text)
	}
	return err
}

// Act resets, pauses or resumes a workload, and prints the state that it is then in.
func (c *Client) Act(ctx context.Context, out io.Writer, workload, action string) error {
	namespace, name, _ := strings.Cut(workload, "/")
	if namespace == "" || name == "" {
		return fmt.Errorf("a workload is named NAMESPACE/NAME, not %q; `rmproxy status` lists them", workload)
	}
	var sent, answered atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { sent.Store(true) }, GotFirstResponseByte: func() { answered.Store(true) }})
	status, now, err := call[admin.Workload](ctx, c, http.MethodPost, "/"+url.PathEscape(namespace)+"/"+url.PathEscape(name)+"/"+action)
	if err != nil && sent.Load() && !answered.Load() && !errors.Is(err, errKeyRefused) {
		return fmt.Errorf("the %s of %s was sent, and no answer came\n%s", action, printable(workload), undecided)
	}
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "%s is %s; next try: %s\n", printable(workload), state(status), nextTry(status, now))
	return err
}

// call returns an answer, and the time by the proxy's clock.
func call[T admin.Workloads | admin.Workload](ctx context.Context, c *Client, method, path string) (answer T, now time.Time, err error) {
	request, err := http.NewRequestWithContext(ctx, method, c.base+"/api/v1/workloads"+path, nil)
	if err != nil {
		return answer, now, err
	}
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	response, err := c.http.Do(request)
	if err != nil && c.unanswered != nil {
		return answer, now, c.unanswered(errors.Unwrap(err))
	}
	if err != nil {
		return answer, now, fmt.Errorf("no answer from %s: %s\nIs the proxy running? --admin or $RMPROXY_ADMIN names its admin listener, and -A finds those of a cluster",
			c.base, printable(errors.Unwrap(err).Error()))
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(io.LimitReader(response.Body, maxReasonBytes))
		return answer, now, fmt.Errorf("%s answered %d: %s", c.base, response.StatusCode, printable(strings.TrimSpace(string(reason))))
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes)).Decode(&answer); err != nil {
		return answer, now, fmt.Errorf("%s does not answer like rmproxy's admin listener: %s", c.base, printable(err.Error()))
	}
	now = time.Now()
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil && now.Sub(date).Abs() > clockTolerance {
		now = date
	}
	return answer, now, nil
}
