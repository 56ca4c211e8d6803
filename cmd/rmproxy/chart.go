package main

import (
	"context"
	"crypto/tls"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/rmproxy/rmproxy/internal/config"
	"github.com/rmproxy/rmproxy/internal/front/kube"
	"github.com/rmproxy/rmproxy/internal/inject"
	"github.com/rmproxy/rmproxy/internal/launch/gateway"
	"github.com/rmproxy/rmproxy/internal/launch/issuer"
	"github.com/rmproxy/rmproxy/internal/launch/objects"
)

// gatewayCommand is hidden because only the chart writes its arguments.
func gatewayCommand() *cobra.Command {
	command := &cobra.Command{Use: "gateway", Short: "Serve as a pod of the chart's gateway", Args: cobra.NoArgs, Hidden: true}
	options := gateway.Options{Pod: os.Getenv(inject.PodNameVariable), IP: os.Getenv("RMPROXY_POD_IP")}
	flags := command.Flags()
	nameFlag(command, &options.Deployment, "deployment", "this pod's Deployment, as `NAMESPACE/NAME`")
	flags.StringVar(&options.PeerListen, "peer-listen", "", "the `address` to which its pods send creates")
	flags.StringArrayVar(&options.Namespaces, "namespace", nil, "look for parked pods in the namespace `NAME`, or if that is empty in all; repeatable")
	issuerFlags(command, &options.Certificate)
	flags.Func("ca-config-map", "with --tls-secret: keep the CA in the ConfigMap `NAMESPACE/NAME`; repeatable", func(text string) error {
		name, err := objects.ParseName(text)
		options.Certificate.ConfigMaps = append(options.Certificate.ConfigMaps, name)
		return err
	})
	cobra.CheckErr(command.MarkFlagRequired("deployment"))
	return withConfig(command, func(cfg *config.Config, _ []string) error {
		return gateway.Run(command.Context(), cfg, options, logger(command))
	})
}

func issuerFlags(command *cobra.Command, options *issuer.Options) {
	nameFlag(command, &options.Secret, "tls-secret", "make a certificate, and share it in the Secret `NAMESPACE/NAME`")
	command.Flags().StringArrayVar(&options.DNSNames, "tls-name", nil, "with --tls-secret: a DNS `name` for the certificate; repeatable")
	command.MarkFlagsRequiredTogether("tls-secret", "tls-name")
}

func nameFlag(command *cobra.Command, name *objects.Name, flag, usage string) {
	command.Flags().Func(flag, usage, func(text string) (err error) {
		*name, err = objects.ParseName(text)
		return err
	})
}

// ownCertificate returns nil if the options name no Secret.
func ownCertificate(ctx context.Context, options issuer.Options, log *slog.Logger) (func(*tls.ClientHelloInfo) (*tls.Certificate, error), error) {
	if options.Secret.Name == "" {
		return nil, nil
	}
	user, err := kube.LoadUser("")
	if err != nil {
		return nil, err
	}
	client, err := kube.NewClient(user.Config)
	if err != nil {
		return nil, err
	}
	own, err := issuer.Start(ctx, client.REST, options, log)
	if err != nil {
		return nil, err
	}
	return own.Certificate, nil
}
