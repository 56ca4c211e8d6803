package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/rmproxy/rmproxy/internal/demo"
)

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
