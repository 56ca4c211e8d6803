package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/rmproxy/rmproxy/internal/front/kube"
	"github.com/rmproxy/rmproxy/internal/overview"
)

// clusterFlags each have a command look for the proxies of a cluster, and not talk to one.
var clusterFlags = []string{"all-namespaces", "namespace", "kubeconfig", "serve"}

// statusOfCluster adds the one view to the status command.
func statusOfCluster(command *cobra.Command) *cobra.Command {
	flags := command.Flags()
	serve := flags.Bool("serve", false, "stay up, and show the cluster's workloads on one status page")
	listen := flags.String("listen", "127.0.0.1:0", "with --serve: the page's loopback `address`")
	command.MarkFlagsMutuallyExclusive("serve", "json")
	command.PreRunE = func(_ *cobra.Command, args []string) error {
		switch {
		case flags.Changed("listen") && !*serve:
			return errors.New("--listen needs --serve")
		case *serve && len(args) > 0:
			return errors.New("--serve shows every workload, and takes no name")
		default:
			return nil
		}
	}
	return withCluster(command, func(c *overview.Cluster, workload string) error {
		if *serve {
			return c.Serve(command.Context(), command.OutOrStdout(), *listen)
		}
		asJSON, _ := flags.GetBool("json")
		return c.Status(command.Context(), command.OutOrStdout(), workload, asJSON)
	})
}

// actionInCluster lets reset, pause or resume reach a workload in the same way.
func actionInCluster(command *cobra.Command) *cobra.Command {
	return withCluster(command, func(c *overview.Cluster, workload string) error {
		return c.Act(command.Context(), command.OutOrStdout(), workload, command.Name())
	})
}

// withCluster adds -A and its like to a command that talks to one proxy. With any of them, run takes its place.
func withCluster(command *cobra.Command, run func(c *overview.Cluster, workload string) error) *cobra.Command {
	flags, withOneProxy := command.Flags(), command.RunE
	all := flags.BoolP("all-namespaces", "A", false, "find the proxies of every namespace, with your own kubeconfig and rights")
	namespace := flags.StringP("namespace", "n", "", "find those of one `namespace`")
	kubeconfig := fileFlag(command, new(string), "kubeconfig", "the `file`; without one, the one that kubectl would use")
	timeout := flags.Duration("timeout", overview.DefaultTimeout, "with -A or -n: how long a proxy is waited for after the latest answer of another")
	command.MarkFlagsMutuallyExclusive("namespace", "all-namespaces")
	command.RunE = func(cmd *cobra.Command, args []string) error {
		if !slices.ContainsFunc(clusterFlags, flags.Changed) {
			if flags.Changed("timeout") {
				return errors.New("--timeout needs -A or -n")
			}
			return withOneProxy(cmd, args)
		}
		workload := cmp.Or(args...)
		if err := checkClusterArgs(cmd, workload, *namespace, *timeout); err != nil {
			return err
		}
		user, err := kube.LoadUser(*kubeconfig)
		if err == nil {
			err = user.LogIn()
		}
		if err != nil {
			return err
		}
		own, _, _ := strings.Cut(workload, "/")
		options := overview.Options{User: user.Config, Context: user.Context, Namespace: cmp.Or(*namespace, own, user.Namespace), Timeout: *timeout}
		if *all {
			options.Namespace = ""
		}
		cluster, err := overview.New(options)
		if err != nil {
			return err
		}
		defer cluster.Close()
		return run(cluster, workload)
	}
	return command
}

func checkClusterArgs(cmd *cobra.Command, workload, namespace string, timeout time.Duration) error {
	own, name, _ := strings.Cut(workload, "/")
	switch {
	case slices.ContainsFunc([]string{"admin", "token-file", "node"}, cmd.Flags().Changed):
		return errors.New("--admin, --token-file and --node are for one proxy, and do not go with -A, -n, --kubeconfig or --serve")
	case cmd.Flags().NArg() > 0 && (own == "" || name == ""):
		return fmt.Errorf("a workload is named NAMESPACE/NAME, not %q; `rmproxy status -A` lists them", workload)
	case cmd.Flags().Changed("namespace") && validation.IsDNS1123Label(namespace) != nil:
		return fmt.Errorf("--namespace: got %q, want the name of one", namespace)
	case timeout <= 0:
		return fmt.Errorf("--timeout: got %v, want more than 0s", timeout)
	default:
		return nil
	}
}
