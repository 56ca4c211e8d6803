package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	osexec "os/exec"
	"runtime"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/rmproxy/rmproxy/internal/admin/client"
	"github.com/rmproxy/rmproxy/internal/config"
	"github.com/rmproxy/rmproxy/internal/demo"
	"github.com/rmproxy/rmproxy/internal/launch/exec"
	"github.com/rmproxy/rmproxy/internal/server"
	"github.com/rmproxy/rmproxy/internal/telemetry"
)

func runCommand() *cobra.Command {
	command := &cobra.Command{Use: "run", Short: "Serve until SIGTERM; SIGHUP reloads the configuration", Args: cobra.NoArgs}
	return withConfig(command, func(cfg *config.Config, _ []string) error {
		return server.Run(command.Context(), cfg, server.Options{Log: logger(command)})
	})
}

func execCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "exec [flags] -- COMMAND [ARG...]", Short: "Run a job manager behind a private proxy", Args: cobra.MinimumNArgs(1),
	}
	command.Flags().SetInterspersed(false) // flags after COMMAND are its own
	return withConfig(command, func(cfg *config.Config, args []string) error {
		child := osexec.Command(args[0], args[1:]...) //nolint:noctx // signals go to the child, which ends in its own time
		child.Stdin, child.Stdout, child.Stderr = os.Stdin, os.Stdout, os.Stderr
		return exec.Run(cfg, child, logger(command))
	})
}

func checkCommand() *cobra.Command {
	command := &cobra.Command{Use: "check", Short: "Print the effective configuration, or every error in it", Args: cobra.NoArgs}
	return withConfig(command, func(cfg *config.Config, _ []string) error {
		_, err := cfg.WriteTo(command.OutOrStdout())
		return err
	})
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "rmproxy %s %s %s/%s\n", telemetry.Version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
			return err
		},
	}
}

// withConfig adds --config, and has the command run with what it names.
func withConfig(command *cobra.Command, run func(cfg *config.Config, args []string) error) *cobra.Command {
	path := fileFlag(command, new(string), "config", "the TOML `file`; without one, the defaults")
	command.RunE = func(_ *cobra.Command, args []string) error {
		if *path == "" {
			return run(config.Default(), args)
		}
		cfg, err := config.Load(*path)
		if err != nil {
			return err
		}
		return run(cfg, args)
	}
	return command
}

// fileFlag adds a flag for a path. A shell leaves the ~ in --flag=~/file as it is.
func fileFlag(command *cobra.Command, path *string, name, usage string) *string {
	command.Flags().Func(name, usage, func(text string) error {
		*path = config.ExpandHome(text)
		return nil
	})
	return path
}

// logger returns the process's log, to which it also sends client-go's.
func logger(cmd *cobra.Command) *slog.Logger {
	log := slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), nil))
	klog.SetSlogLogger(log)
	return log
}

func demoCommand() *cobra.Command {
	command := &cobra.Command{Use: "demo", Short: "Show one outage on a simulated cluster, with and without rmproxy", Args: cobra.NoArgs}
	var options demo.ServeOptions
	flags := command.Flags()
	serve := flags.Bool("serve", false, "stay up, and show recurring outages on the status page")
	flags.StringVar(&options.Listen, "listen", "", "with --serve: the page's `address`; without one, a free port on loopback")
	flags.StringVar(&options.TraceEndpoint, "tracing-endpoint", "", "with --serve: the `URL` that takes traces, as tracing.endpoint")
	flags.StringVar(&options.TraceUI, "tracing-ui-url", "", "with --serve: the `URL` of Jaeger's pages, as tracing.ui_url")
	command.RunE = func(cmd *cobra.Command, _ []string) error {
		switch {
		case *serve:
			return demo.Serve(cmd.Context(), cmd.OutOrStdout(), options, logger(cmd))
		case options != demo.ServeOptions{}:
			return errors.New("--listen, --tracing-endpoint and --tracing-ui-url need --serve")
		default:
			return demo.Run(cmd.Context(), cmd.OutOrStdout())
		}
	}
	return command
}

func statusCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "status [WORKLOAD]", Short: "Show which workloads are held back, why, and until when", Args: cobra.MaximumNArgs(1),
	}
	asJSON := command.Flags().Bool("json", false, "print JSON, as GET /api/v1/workloads answers")
	return withClient(command, func(c *client.Client, args []string) error {
		return c.Status(command.Context(), command.OutOrStdout(), cmp.Or(args...), *asJSON)
	})
}

func actionCommand(action, short string) *cobra.Command {
	command := &cobra.Command{Use: action + " WORKLOAD", Short: short, Args: cobra.ExactArgs(1)}
	return actionInCluster(withClient(command, func(c *client.Client, args []string) error {
		return c.Act(command.Context(), command.OutOrStdout(), args[0], action)
	}))
}

// withClient adds --admin and --token-file, and has the command run with a client of what they name.
func withClient(command *cobra.Command, run func(c *client.Client, args []string) error) *cobra.Command {
	usual := cmp.Or(os.Getenv("RMPROXY_ADMIN"), "http://"+config.Default().Admin.Listen)
	address := command.Flags().String("admin", usual, "the `URL` of the proxy's admin listener; $RMPROXY_ADMIN sets the default")
	tokenFile := fileFlag(command, new(string), "token-file", "a `file` with the admin token, which all but the proxy's own user need")
	node := command.Flags().String("node", "", "with a YARN application's id as WORKLOAD: its master's `host`; without one, the yarn command finds it")
	command.RunE = func(_ *cobra.Command, args []string) error {
		if client.IsApplication(cmp.Or(args...)) {
			if command.Flags().Changed("admin") || *tokenFile != "" {
				return errors.New("an application's id finds its own proxy; with --admin or --token-file, name the workload as `rmproxy status` lists it")
			}
			c, workload, err := client.ForApplication(command.Context(), args[0], *node)
			if err != nil {
				return err
			}
			return run(c, []string{workload})
		}
		c, err := client.New(*address, *tokenFile)
		if err != nil {
			return err
		}
		return run(c, args)
	}
	return command
}
