package inject

import (
	"fmt"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	corev1 "k8s.io/api/core/v1"

	"github.com/rmproxy/rmproxy/internal/config"
)

// maxConfigSize leaves most of a pod's 256 KiB of annotations to others.
const maxConfigSize = 64 << 10

// Options describe the sidecar.
type Options struct {
	Image      string
	PullPolicy corev1.PullPolicy
	// Config is the TOML for pods that bring none of their own.
	Config string
	// Ordinary is for clusters that have no native sidecars.
	Ordinary  bool
	Resources corev1.ResourceRequirements
	// Secrets are mounted in the sidecar, if the pod's namespace has them.
	Secrets []string
}

// ReadConfig returns the text of a file that is fit to be Options.Config.
func ReadConfig(path string) (string, error) {
	text, err := config.Read(path)
	if err != nil {
		return "", fmt.Errorf("read configuration: %w", err)
	}
	if err := checkConfig(path, text); err != nil {
		return "", err
	}
	text, _, err = transform.String(unicode.BOMOverride(transform.Nop), text)
	return strings.ReplaceAll(text, "\r\n", "\n"), err
}

func checkConfig(name, text string) error {
	if len(text) > maxConfigSize {
		return fmt.Errorf("%s: too large for a pod's annotation, want 64 KiB at most", name)
	}
	_, err := config.Parse(name, []byte(text))
	return err
}
