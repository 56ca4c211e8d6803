package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/rmproxy/rmproxy/deploy/yarn"
	"github.com/rmproxy/rmproxy/internal/launch/exec"
	"github.com/rmproxy/rmproxy/internal/launch/submit"
)

func submitCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "submit [flags] -- COMMAND [ARG...]", Short: "Submit a YARN job with a private proxy beside its master", Args: cobra.MinimumNArgs(1),
	}
	command.Flags().SetInterspersed(false) // flags after COMMAND are its own
	options := archiveFlags(command)
	command.Flags().StringVar(&options.Manager, "manager", "", "flink, spark or hadoop, if COMMAND's name does not say")
	onlyPrint := command.Flags().Bool("print", false, "print the command with rmproxy's options, and do not run it")
	command.RunE = func(cmd *cobra.Command, args []string) error {
		options.Notes = cmd.ErrOrStderr()
		wrapped, err := submit.Wrap(cmd.Context(), args, *options)
		switch {
		case err != nil:
		case cmd.Context().Err() != nil: // a signal came while the archive was packed
			err = fmt.Errorf("the job was not submitted: %w", cmd.Context().Err())
		case *onlyPrint:
			_, err = fmt.Fprintln(cmd.OutOrStdout(), wrapped)
		default:
			err = wrapped.Exec()
		}
		return err
	}
	return command
}

func packCommand() *cobra.Command {
	command := &cobra.Command{Use: "pack --config FILE", Short: "Write " + yarn.Name + ", for a YARN job that is set up by hand", Args: cobra.NoArgs}
	options := archiveFlags(command)
	_ = command.MarkFlagRequired("config") // the flag is there
	command.RunE = func(cmd *cobra.Command, _ []string) error {
		options.Notes = cmd.ErrOrStderr()
		if err := submit.Pack(*options); err != nil {
			return err
		}
		_, err := fmt.Fprintln(cmd.OutOrStdout(), "wrote "+yarn.Name)
		return err
	}
	return command
}

func archiveFlags(command *cobra.Command) *submit.Options {
	options := new(submit.Options)
	fileFlag(command, &options.Config, "config", "the TOML `file` that goes with the job")
	fileFlag(command, &options.Binary, "binary", "the `file` of an rmproxy that runs on the nodes; without one, this program")
	return options
}

// besideCommand is what the archive's wrapper runs.
func besideCommand() *cobra.Command {
	command := &cobra.Command{Use: "beside --archive DIR --pid PID -- JAVA [ARG...]", Hidden: true, Args: cobra.MinimumNArgs(1)}
	var master exec.Master
	command.Flags().StringVar(&master.Archive, "archive", "", "the unpacked archive")
	command.Flags().IntVar(&master.PID, "pid", 0, "the master's process")
	_ = command.MarkFlagRequired("pid") // the flag is there
	command.RunE = func(cmd *cobra.Command, args []string) error {
		master.Args = args
		return exec.Beside(master, os.Stdout, logger(cmd))
	}
	return command
}
