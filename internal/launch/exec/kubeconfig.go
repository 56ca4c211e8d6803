package exec

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/rmproxy/rmproxy/internal/front/kube"
	"github.com/rmproxy/rmproxy/internal/server"
)

// A kubeconfig is the child's way to the user's cluster. It holds none of the user's
// credentials, only a secret that the proxy takes for them while it runs.
type kubeconfig struct {
	user   *kube.User
	secret string
	folder *os.File
}

// logIn loads the user's kubeconfig and runs its plugin, unless a signal comes first.
func logIn(path string, signals <-chan os.Signal) (*kubeconfig, error) {
	user, err := kube.LoadUser(path)
	if err != nil {
		return nil, err
	}
	done := make(chan error, 1)
	go func() { done <- user.LogIn() }()
	select {
	case err := <-done:
		return &kubeconfig{user: user, secret: rand.Text()}, err
	case sig := <-signals:
		return nil, interrupted(sig)
	}
}

// write makes the file, which only this user can read, and returns the variables that name it.
func (k *kubeconfig) write(at server.Endpoints) (variables []string, err error) {
	if k.folder, err = makeFolder(); err != nil {
		return nil, fmt.Errorf("writing the command's kubeconfig: %w", err)
	}
	// The context keeps its name, for a command that asks for it. Asking for another fails,
	// which is better than reaching the wrong cluster.
	const name = "rmproxy"
	path := filepath.Join(k.folder.Name(), kubeconfigName)
	if err := clientcmd.WriteToFile(api.Config{
		CurrentContext: k.user.Context,
		Contexts:       map[string]*api.Context{k.user.Context: {Cluster: name, AuthInfo: name, Namespace: k.user.Namespace}},
		Clusters:       map[string]*api.Cluster{name: {Server: at.Kubernetes, CertificateAuthorityData: at.KubernetesCA}},
		AuthInfos:      map[string]*api.AuthInfo{name: {Token: k.secret}},
	}, path); err != nil {
		return nil, fmt.Errorf("writing the command's kubeconfig: %w", err)
	}
	// kubectl caches by address, and the next run on this port may be for another cluster.
	return []string{"KUBECONFIG=" + path, "KUBECACHEDIR=" + filepath.Join(k.folder.Name(), "cache")}, nil
}

func (k *kubeconfig) remove() {
	if k.folder != nil {
		_ = os.RemoveAll(k.folder.Name())
		_ = k.folder.Close()
	}
}
