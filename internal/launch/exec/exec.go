// Package exec runs a job manager behind a proxy of its own.
package exec

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os/exec"
	"slices"
	"time"

	"github.com/rmproxy/rmproxy/internal/config"
	"github.com/rmproxy/rmproxy/internal/inject"
	"github.com/rmproxy/rmproxy/internal/server"
)

// patience is how long a job manager may take to start, on a busy node.
const patience = time.Minute

// Run serves for as long as child runs, its shutdown included, and under Wrap for as long as
// anything that it has started. Unless the proxy could not start, the error is nil or an *ExitError.
func Run(cfg *config.Config, child *exec.Cmd, log *slog.Logger) error {
	return run(cfg, child, patience, log)
}

func run(cfg *config.Config, child *exec.Cmd, patience time.Duration, log *slog.Logger) error {
	wrapper := findWrapper()
	signals, stop := catchSignals()
	defer stop()
	options := server.Options{Profile: profile(child.Args), Log: log}
	giveUp := make(causes)
	if liftsSparkLimit(cfg, child.Args) {
		child.Env, options.EndDriver = append(child.Environ(), sparkVariable(child)), giveUp.send
	}
	var access *kubeconfig
	if cfg.ServesKubernetes() {
		var err error
		if access, err = logIn(cfg.Kubernetes.Kubeconfig, signals); err != nil {
			return err
		}
		defer access.remove()
		if cfg.Kubernetes.TLSCert != "" {
			log.Warn("kubernetes.tls_cert is not used: exec makes a certificate for each run")
		}
		options.Kubernetes, options.Secret = access.user.Config, access.secret
	}
	s, err := server.Start(cfg.Private(), options)
	if err != nil {
		return err
	}
	defer func() {
		if err := s.Close(); err != nil {
			log.Error("the proxy stopped serving", "cause", err.Error())
		}
	}()

	variables := environment(s.Endpoints())
	if access != nil {
		more, err := access.write(s.Endpoints())
		if err != nil {
			return err
		}
		variables = append(variables, more...)
	}
	child.Env = slices.Concat(child.Environ(), inject.PastWebProxy(child.Environ()), variables)
	family := newFamily(wrapper)
	defer wrapper.say(saysEnded)
	if err := child.Start(); err != nil {
		return notStarted(err)
	}
	ended := make(chan error, 1)
	go func() { ended <- child.Wait() }()

	// A wrong setting sends a job manager past the proxy, and nothing else would show it.
	warnIfUnused := func(message string) {
		if !s.Used() {
			log.Warn(message, "environment", variables)
		}
	}
	var gaveUp error
	for overdue, abandoned := time.After(patience), family.abandoned(); ; {
		select {
		case sig := <-signals:
			forward(sig, child.Process)
		case <-abandoned: // the signal was meant for the command
			_, abandoned = child.Process.Kill(), nil
		case <-family.deaths:
			reapOrphans(child.Process.Pid)
		case cause := <-giveUp:
			gaveUp = &ExitError{Code: codeGaveUp, err: errors.New(cause)}
			endDriver(child.Process)
		case <-overdue:
			warnIfUnused("the command has not connected to the proxy: it is unguarded unless its settings use these addresses")
		case err := <-ended:
			outcome := cmp.Or(gaveUp, exited(child.ProcessState, err))
			family.outlast(outcome, signals, giveUp, log)
			warnIfUnused("the command ended and never connected to the proxy: check that its settings use these addresses")
			for _, w := range s.Workloads() { // the admin routes end with the child
				log.Info("summary", "workload", w.Name, "status", w)
			}
			return outcome
		}
	}
}

// environment tells the child where the proxy is.
func environment(at server.Endpoints) []string {
	var variables []string
	if at.Kubernetes != "" {
		variables = append(variables, "KUBERNETES_MASTER="+at.Kubernetes)
	}
	for i, address := range at.Schedulers {
		variables = append(variables, fmt.Sprintf("RMPROXY_YARN_SCHEDULER_%d=%s", i+1, address))
	}
	for i, address := range at.REST {
		variables = append(variables, fmt.Sprintf("RMPROXY_YARN_REST_%d=%s", i+1, address))
	}
	if at.Mesos != "" {
		variables = append(variables, "MESOS_MASTER="+at.Mesos)
	}
	return append(variables, "RMPROXY_ADMIN="+at.Admin)
}
