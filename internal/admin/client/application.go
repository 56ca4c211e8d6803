package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rmproxy/rmproxy/internal/admin/owner"
)

// yarnTimeout is for a JVM to start and, after a failover, to find the ResourceManager.
const yarnTimeout = time.Minute

var (
	applicationID = regexp.MustCompile(`^application_\d+_\d+$`)
	liveAttempt   = regexp.MustCompile(`(?m)^\s*appattempt_\S+\s+(?:LAUNCHED|RUNNING|FINAL_SAVING|FINISHING)\s+(container_\w+)`)
	containerHost = regexp.MustCompile(`(?m)^\s*Host : (\S+):\d+\s*$`)
)

var errKeyRefused = errors.New("refuses the key")

// IsApplication reports whether a name is a YARN application's id, which no workload's is.
func IsApplication(name string) bool { return applicationID.MatchString(name) }

// ForApplication returns a client of the private proxy beside an application's master, and
// the name of its workload there. Without a node, it asks YARN where the master runs.
func ForApplication(ctx context.Context, id, node string) (c *Client, workload string, err error) {
	key, err := owner.LoadKey()
	if err != nil {
		return nil, "", fmt.Errorf("%s obeys only the key with which it was submitted or packed: %w", id, err)
	}
	if node == "" {
		if node, err = masterNode(ctx, id); err != nil {
			return nil, "", err
		}
	}
	place := owner.Place{Node: node, Application: id}
	if c, err = New("https://"+id, ""); err != nil {
		return nil, "", err
	}
	var found atomic.Bool
	c.http.Transport = &http.Transport{DialTLSContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		conn, err := place.Dial(ctx, key)
		found.Store(err == nil)
		return conn, err
	}}
	c.unanswered = func(err error) error {
		// The proxy sends an alert and hangs up, and either may be heard first.
		if found.Load() && !os.IsTimeout(err) && ctx.Err() == nil {
			path, _ := owner.KeyPath()
			return fmt.Errorf("the proxy of %s %w in %s: the job was submitted or packed with another", id, errKeyRefused, path)
		}
		return fmt.Errorf("no answer from the proxy of %s on %s: %s\nDoes the job run behind a private proxy? Its master's log says so",
			id, printable(node), printable(err.Error()))
	}
	return c, "yarn/" + id, nil
}

// masterNode leaves Kerberos, failover and the cluster's settings to Hadoop's own command. The
// host in an application's report will not do: that is whatever its master has chosen to say.
func masterNode(ctx context.Context, id string) (string, error) {
	container, err := askYARN(ctx, liveAttempt, "applicationattempt", "-list", id)
	if err != nil {
		return "", err
	}
	return askYARN(ctx, containerHost, "container", "-status", container)
}

func askYARN(ctx context.Context, answer *regexp.Regexp, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, yarnTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, "yarn", args...)
	command.WaitDelay = time.Second
	output, err := command.CombinedOutput()
	if match := answer.FindSubmatch(output); match != nil {
		return string(match[1]), nil
	}
	line := "`yarn " + strings.Join(args, " ") + "`"
	if err != nil {
		return "", fmt.Errorf("cannot find the master's node, which --node names: %s: %w", line, err)
	}
	return "", fmt.Errorf("the application has no running master, says %s", line)
}
