// Package issuer gives the chart's pods a certificate. They make it themselves and share it in a
// Secret, so that the chart renders no key, and the same text each time.
package issuer

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/rmproxy/rmproxy/internal/launch/objects"
)

const (
	// reviewEvery grows by perConfigMap for each, so that many namespaces cost no more calls a second.
	reviewEvery, perConfigMap = 5 * time.Second, time.Second
	// startTimeout allows for Helm, which creates a registration after the pods.
	startTimeout = 25 * time.Second
)

// Options say where a certificate is kept, and who must trust it.
type Options struct {
	// Secret must exist. It may be empty.
	Secret   objects.Name
	DNSNames []string
	// Registration names a MutatingWebhookConfiguration. It and the ConfigMaps are given the CA.
	Registration string
	ConfigMaps   []objects.Name
}

// An Issuer keeps a Secret and the copies of its CA in order.
type Issuer struct {
	options Options
	client  *rest.RESTClient
	log     *slog.Logger
	current atomic.Pointer[tls.Certificate]

	// The Secret as it last was.
	uid  types.UID
	data map[string][]byte
	// said is the last failure that was logged.
	said string
}

// Start returns once there is a certificate that any registration trusts, and goes on until ctx ends.
func Start(ctx context.Context, client *rest.RESTClient, options Options, log *slog.Logger) (*Issuer, error) {
	i := &Issuer{options: options, client: client, log: log.With("secret", options.Secret.String())}
	var cause error
	if wait.PollUntilContextTimeout(ctx, time.Second, startTimeout, true, func(context.Context) (bool, error) {
		cause = i.issue(ctx)
		return cause == nil, nil
	}) != nil {
		return nil, fmt.Errorf("--tls-secret %s: %w", options.Secret, cause)
	}
	i.report(i.fillConfigMaps(ctx)) // one namespace that is gone must not stop the others
	go func() {
		for {
			select {
			case <-time.After(reviewEvery + time.Duration(len(options.ConfigMaps))*perConfigMap):
			case <-ctx.Done():
				return
			}
			err := i.issue(ctx)
			if err == nil { // or its CA may be out of date
				err = i.fillConfigMaps(ctx)
			}
			if ctx.Err() == nil {
				i.report(err)
			}
		}
	}()
	return i, nil
}

// Certificate is a tls.Config's GetCertificate.
func (i *Issuer) Certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return i.current.Load(), nil
}

func (i *Issuer) report(err error) {
	if err == nil {
		i.said = ""
	} else if err.Error() != i.said {
		i.said = err.Error()
		i.log.Warn("cannot keep the certificate and its CA in order: going on, and trying again", "cause", i.said)
	}
}

func (i *Issuer) issue(ctx context.Context) error {
	path := i.options.Secret.Path("/api/v1", "secrets")
	secret, err := objects.Get[corev1.Secret](ctx, i.client, path)
	if err != nil {
		return err
	}
	data := secret.Data
	if len(data) == 0 && secret.UID == i.uid { // a tool has replaced it with the chart's, and clients trust the old CA
		data = i.data
	}
	if data, err = complete(data, i.options.DNSNames); err != nil {
		return err
	}
	if !maps.EqualFunc(data, secret.Data, bytes.Equal) {
		secret.Data = data
		if _, err := objects.Update(ctx, i.client, path, secret); err != nil { // of several pods, one wins
			return err
		}
		i.log.Info("certificate stored")
	}
	pair, err := tls.X509KeyPair(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey])
	if err != nil {
		return err
	}
	i.uid, i.data = secret.UID, data
	i.current.Store(&pair)
	return i.fillRegistration(ctx)
}

// A registration is the part of a MutatingWebhookConfiguration that has the CA.
type registration struct {
	Metadata struct {
		ResourceVersion string `json:"resourceVersion"`
	} `json:"metadata"`
	Webhooks []struct {
		Name         string `json:"name"`
		ClientConfig struct {
			CABundle []byte `json:"caBundle"`
		} `json:"clientConfig"`
	} `json:"webhooks"`
}

func (i *Issuer) fillRegistration(ctx context.Context) error {
	if i.options.Registration == "" {
		return nil
	}
	path := "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/" + i.options.Registration
	r, err := objects.Get[registration](ctx, i.client, path)
	if err != nil {
		return err
	}
	stale := false
	for n := range r.Webhooks {
		// Some clusters add their own authorities, and would do so again.
		if bundle := &r.Webhooks[n].ClientConfig.CABundle; !bytes.Contains(*bundle, i.data[caCertKey]) {
			*bundle, stale = i.data[caCertKey], true
		}
	}
	if !stale {
		return nil
	}
	return objects.Patch(ctx, i.client, path, r)
}

type configMap struct {
	Data map[string]string `json:"data"`
}

func (i *Issuer) fillConfigMaps(ctx context.Context) error {
	var errs []error
	ca := string(i.data[caCertKey])
	for _, name := range i.options.ConfigMaps {
		path := name.Path("/api/v1", "configmaps")
		found, err := objects.Get[configMap](ctx, i.client, path)
		if err == nil && found.Data[caCertKey] != ca {
			err = objects.Patch(ctx, i.client, path, &configMap{map[string]string{caCertKey: ca}})
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("the ConfigMap %s: %w", name, err))
		}
	}
	return errors.Join(errs...)
}
