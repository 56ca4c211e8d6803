package rest

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/admission/blame"
	"github.com/rmproxy/rmproxy/internal/front"
	"github.com/rmproxy/rmproxy/internal/front/yarn/diagnostics"
	"github.com/rmproxy/rmproxy/proxy"
)

// The server answers these with 400 or 500, so only their words tell them from a failure.
var (
	lackOfRights = regexp.MustCompile(`AccessControlException|does not have permission to submit`)
	conflict     = regexp.MustCompile(`already (present|exists|taken)|flex can only be invoked|flex can not be invoked`)
)

func (c *create) settle(ctx context.Context, answer *proxy.Answer, err error) *proxy.Answer {
	switch {
	case err != nil:
		return c.settleFailedSend(ctx, front.FailedSend("the ResourceManager", err))
	case saysNoneIsActive(answer):
		const reason = "no ResourceManager is active"
		c.report(admission.Event{Phase: admission.Failed, Cause: blame.Cause{Reason: reason, Text: reason, Suspects: blame.Server}})
		unavailable := c.word(http.StatusServiceUnavailable, "rmproxy: "+reason+"; nothing was started")
		unavailable.Header.Set("Retry-After", cmp.Or(answer.Header.Get("Refresh"), "5"))
		return unavailable
	case answer.Status == http.StatusAccepted, answer.Status == http.StatusOK && c.request.Method == http.MethodPut:
		return c.accepted(answer)
	default:
		c.report(c.judgeRefusal(answer))
		return answer
	}
}

// saysNoneIsActive knows both of a lone standby's answers. Its last one has the status 200.
func saysNoneIsActive(answer *proxy.Answer) bool {
	return answer.Status == http.StatusTemporaryRedirect && answer.Header.Get("Location") == "" ||
		answer.Status == http.StatusOK && bytes.HasPrefix(front.PlainBody(answer, front.UsualBodyBytes), []byte("There is no active RM"))
}

func (c *create) judgeRefusal(answer *proxy.Answer) admission.Event {
	switch status, message := answer.Status, messageOf(answer); {
	case status == http.StatusUnauthorized:
		c.front.callers.forget(c.caller)
	case status == http.StatusForbidden, lackOfRights.MatchString(message):
		c.front.callers.remember(c.caller, unknown) // it may read, but that proved too little
	case status >= http.StatusBadRequest && status != http.StatusConflict && !conflict.MatchString(message):
		cause := diagnostics.Explain(fmt.Sprintf("%d %s", status, http.StatusText(status)), message)
		cause.Suspects = front.SuspectsOf(status)
		return admission.Event{Phase: admission.Failed, Cause: cause}
	}
	return admission.Event{Phase: admission.Gone}
}

func (c *create) settleFailedSend(ctx context.Context, failure admission.Event) *proxy.Answer {
	switch {
	case failure.Phase == admission.Failed && c.front.cluster.hasStandby():
		failure = admission.Event{Phase: admission.Gone} // a client that cannot reach one server turns to the next
	case failure.Phase == admission.Unanswered:
		if answer := front.Instead(c.front.options.Core, func() *proxy.Answer { return c.lostAnswer(ctx) }); answer != nil {
			return answer
		}
	}
	c.report(failure)
	return nil
}

// lostAnswer looks a submitted id up. The server's answer for any id that it has is 202.
func (c *create) lostAnswer(ctx context.Context) *proxy.Answer {
	if c.demand.id == "" {
		return nil
	}
	if _, err := lookUp(ctx, c.front.cluster, c.caller.rights, c.demand.id); err != nil {
		return nil
	}
	return c.accepted(&proxy.Answer{Status: http.StatusAccepted, Header: http.Header{proxy.DecisionHeader: {"replayed"}}})
}

// accepted follows the application, and lets its answer be replayed until it has ended.
func (c *create) accepted(answer *proxy.Answer) *proxy.Answer {
	if c.standing != challenged {
		c.front.callers.remember(c.caller, accepted)
	}
	if c.demand.counts != nil {
		c.report(admission.Event{Phase: admission.Gone}) // a flex starts no application
		return answer
	}
	id := strings.Clone(cmp.Or(c.demand.id, applicationID.FindString(answer.Header.Get("Location")+" "+messageOf(answer))))
	if id == "" {
		c.report(admission.Event{Phase: admission.Unseen})
		return answer
	}
	if c.route.kind == submitApplication {
		atProxy := url.URL{Scheme: "http", Host: c.request.Host, Path: appsPath + "/" + id}
		if c.request.TLS != nil {
			atProxy.Scheme = "https"
		}
		answer.Header.Set("Location", atProxy.String())
	}
	cluster, as := c.front.cluster, c.caller.rights.with((&http.Response{Header: answer.Header}).Cookies())
	answer.Keep = c.keep
	answer.Current = func(ctx context.Context) bool {
		app, err := lookUp(ctx, cluster, as, id)
		return err == nil && !app.ended()
	}
	if !c.front.options.Register.claim(id) {
		c.report(admission.Event{Phase: admission.Gone})
	} else if c.start != nil || c.admitLate() {
		c.front.follower.follow(&application{id: id, rights: as, workload: c.workload, start: c.start})
	}
	return answer
}

// admitLate counts a start that went unguarded, now that the server has accepted its caller.
func (c *create) admitLate() bool {
	c.front.warnUnguarded.Do(func() {
		c.front.options.Log.Warn("a YARN create went unguarded, because its caller could not be checked beforehand; " +
			"off loopback, SPNEGO clients must send their hadoop.auth cookie")
	})
	var err error
	if c.workload, err = c.front.options.Core.Workload(c.demand.workload(), admission.Generic); err != nil {
		return false
	}
	c.start = c.workload.Adopt(c.demand.variant)
	return true
}

func (c *create) report(event admission.Event) {
	if c.start != nil {
		c.start.Report(event)
	}
}
