// Command rmproxy gives unmodified job managers a cool-down and a failure budget.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/rmproxy/rmproxy/internal/launch/exec"
	"github.com/rmproxy/rmproxy/internal/server"
	"github.com/rmproxy/rmproxy/internal/telemetry"
)

func main() {
	if len(os.Args) > 1 && os.Args[1] == "exec" && exec.NeedsWrapper() {
		os.Exit(report(exec.Wrap(), os.Stderr))
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	go server.PaceCollector(ctx)
	os.Exit(report(rootCommand().ExecuteContext(ctx), os.Stderr))
}

// report prints a command's error and returns the exit code.
func report(err error, stderr io.Writer) int {
	if err == nil {
		return 0
	}
	exit, ok := errors.AsType[*exec.ExitError](err)
	if !ok {
		exit = &exec.ExitError{Code: 1}
	}
	if !exit.Ran {
		fmt.Fprintln(stderr, err)
	}
	return exit.Code
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "rmproxy",
		Short:         "Cool-down and a failure budget for job managers whose workers fail to start",
		Version:       telemetry.Version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.CompletionOptions.DisableDefaultCmd = true
	root.AddCommand(runCommand(), execCommand(), checkCommand(), demoCommand(), versionCommand(), statusOfCluster(statusCommand()),
		injectCommand(), webhookCommand(), sidecarCommand(), gatewayCommand(), releaseCommand(),
		submitCommand(), packCommand(), besideCommand(),
		actionCommand("reset", "End a workload's cool-down and refill its budget"),
		actionCommand("pause", "Admit none of a workload's starts until it is resumed"),
		actionCommand("resume", "End a workload's pause"))
	return root
}
