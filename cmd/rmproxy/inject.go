package main

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/rmproxy/rmproxy/internal/config"
	"github.com/rmproxy/rmproxy/internal/inject"
	"github.com/rmproxy/rmproxy/internal/inject/manifest"
	"github.com/rmproxy/rmproxy/internal/inject/webhook"
	"github.com/rmproxy/rmproxy/internal/launch/issuer"
	"github.com/rmproxy/rmproxy/internal/launch/sidecar"
)

func injectCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "inject --image IMAGE FILE|-", Short: "Print a manifest or pod template with the sidecar added", Args: cobra.ExactArgs(1),
	}
	var options manifest.Options
	configFile, readRanges := sidecarFlags(command, &options.Sidecar)
	managerFlag(command, &options.Manager, "the `kind` of manager, where a pod does not show it: flink, spark or client")
	command.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if *configFile != "" {
			if options.Sidecar.Config, err = inject.ReadConfig(*configFile); err != nil {
				return err
			}
		}
		if *readRanges {
			list, err := limitRangeLister()
			if err != nil {
				return err
			}
			options.LimitRanges = func(namespace string) ([]corev1.LimitRange, error) {
				ctx, cancel := context.WithTimeout(cmd.Context(), time.Minute)
				defer cancel()
				return list(ctx, namespace)
			}
		}
		name, in := "stdin", cmd.InOrStdin()
		if args[0] != "-" {
			file, err := os.Open(config.ExpandHome(args[0]))
			if err != nil {
				return err
			}
			defer file.Close()
			name, in = args[0], file
		}
		out, notes, err := manifest.Inject(name, in, options)
		if err != nil {
			return err
		}
		for _, note := range notes {
			cmd.PrintErrln(note)
		}
		_, err = cmd.OutOrStdout().Write(out)
		return err
	}
	return command
}

func webhookCommand() *cobra.Command {
	command := &cobra.Command{Use: "webhook", Short: "Add the sidecar to labeled pods as the API server admits them", Args: cobra.NoArgs}
	var options webhook.Options
	flags := command.Flags()
	flags.StringVar(&options.Listen, "listen", ":8443", "the `address` that the API server calls")
	fileFlag(command, &options.CertFile, "tls-cert", "the certificate's `file` (required without --tls-secret)")
	fileFlag(command, &options.KeyFile, "tls-key", "its key's `file`")
	var own issuer.Options
	issuerFlags(command, &own)
	flags.StringVar(&own.Registration, "registration", "", "with --tls-secret: keep the CA in the MutatingWebhookConfiguration `NAME`")
	command.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	command.MarkFlagsOneRequired("tls-cert", "tls-secret")
	command.MarkFlagsMutuallyExclusive("tls-cert", "tls-secret")
	configFile, readRanges := sidecarFlags(command, &options.Sidecar)
	command.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		options.ConfigFile = *configFile
		if *readRanges {
			if options.LimitRanges, err = limitRangeLister(); err != nil {
				return err
			}
		}
		log := logger(cmd)
		if options.Certificate, err = ownCertificate(cmd.Context(), own, log); err != nil {
			return err
		}
		return webhook.Run(cmd.Context(), options, log)
	}
	return command
}

// sidecarCommand is hidden because only injection writes its arguments.
func sidecarCommand() *cobra.Command {
	command := &cobra.Command{Use: "sidecar", Short: "Serve as an injected container", Args: cobra.NoArgs, Hidden: true}
	var options sidecar.Options
	managerFlag(command, &options.Manager, "the `kind` of manager in this pod")
	flags := command.Flags()
	flags.StringVar(&options.Listen, "listen", "", "the `address` that the manager calls")
	flags.StringVar(&options.AdminListen, "admin-listen", "", "the `address` of the metrics and the status page")
	flags.BoolVar(&options.Ordinary, "ordinary", false, "end when the pod's other containers have")
	flags.BoolVar(&options.PodFinishes, "pod-finishes", false, "with --ordinary: never keep the pod from finishing")
	flags.BoolVar(&options.Supervised, sidecar.SupervisedFlag, false, "serve until standard input ends")
	flags.BoolVar(&options.SparkLimitLifted, "spark-limit-lifted", false, "end the pod after spark.give_up_after")
	flags.BoolVar(&options.TrustInMemory, "trust-in-memory", false, "give the manager copies of its service account's files, not links")
	cobra.CheckErr(errors.Join(command.MarkFlagRequired("manager"), command.MarkFlagRequired("listen"), command.MarkFlagRequired("admin-listen")))
	command.RunE = func(cmd *cobra.Command, _ []string) error { return sidecar.Run(cmd.Context(), options, logger(cmd)) }
	command.AddCommand(&cobra.Command{
		Use: "await ADDRESS", Short: "Wait until the sidecar answers", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return sidecar.Await(cmd.Context(), args[0]) },
	})
	return command
}

func managerFlag(command *cobra.Command, manager *inject.Manager, usage string) {
	command.Flags().Func("manager", usage, func(name string) (err error) {
		*manager, err = inject.ParseManager(name)
		return err
	})
}

// sidecarFlags adds the flags that inject and webhook share. They fill options before the
// command runs, all but the two that it returns.
func sidecarFlags(command *cobra.Command, options *inject.Options) (configFile *string, readRanges *bool) {
	var given inject.Flags
	flags := command.Flags()
	flags.StringVar(&given.Image, "image", "", "the sidecar's `image` (required)")
	flags.StringVar(&given.PullPolicy, "image-pull-policy", "", "its pull `policy`: Always, IfNotPresent or Never")
	flags.StringVar(&given.Sidecar, "sidecar", "native", "its `form`: native, or ordinary before Kubernetes 1.29")
	flags.StringVar(&given.CPURequest, "cpu-request", "50m", "a `quantity`, or empty for none")
	flags.StringVar(&given.MemoryRequest, "memory-request", "64Mi", "a `quantity`, or empty for none")
	flags.StringVar(&given.CPULimit, "cpu-limit", "500m", "a `quantity`, or empty for none")
	flags.StringVar(&given.MemoryLimit, "memory-limit", "256Mi", "a `quantity`, or empty for none")
	flags.StringArrayVar(&given.Secrets, "secret", nil, "mount the Secret `NAME` at /etc/rmproxy/secrets/NAME, if the pod's namespace has it; repeatable")
	command.PreRunE = func(*cobra.Command, []string) (err error) {
		given.ResourcesChosen = slices.ContainsFunc([]string{"cpu-request", "cpu-limit", "memory-request", "memory-limit"}, flags.Changed)
		*options, err = given.Options()
		return err
	}
	return fileFlag(command, new(string), "config", "the TOML `file` for pods that bring none; without one, the defaults"),
		flags.Bool(readLimitRangesFlag, false, "fit the sidecar to the LimitRanges in the cluster that kubectl would use")
}
