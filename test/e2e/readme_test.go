package e2e

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/cluster"
	"github.com/rmproxy/rmproxy/test/flink"
	"github.com/rmproxy/rmproxy/test/helm"
	"github.com/rmproxy/rmproxy/test/injected"
	"github.com/rmproxy/rmproxy/test/kubelet"
	"github.com/rmproxy/rmproxy/test/loopback"
	"github.com/rmproxy/rmproxy/test/process"
	"github.com/rmproxy/rmproxy/test/rmproxy"
)

// TestReadmeGuardsFlinkAndFindsWhyItIsHeld takes each command from the README, in order. It departs from them only here:
//   - The test's binary stands for what go install and make push build. make test-release tests the push.
//   - The API server is shared, so namespaces are the test's own, and rmproxy's user may port-forward only there.
//   - No controller runs a Deployment, so helm does not --wait, and the test starts the webhook and the JobManager.
//   - Flink's jars come without scripts, so the class of kubernetes-session.sh is run. It keeps TaskManagers with no job.
func TestReadmeGuardsFlinkAndFindsWhyItIsHeld(t *testing.T) {
	long(t)
	release, ns, port := helm.NewRelease(t), cluster.NewNamespace(t), loopback.Port()
	readme := readReadme(t, ns.Name)

	if pkg := readme.next(t, "go install -tags grpcnotrace"); !slices.Equal(pkg, []string{"./cmd/rmproxy"}) {
		t.Errorf("the README installs %v", pkg)
	}
	image := strings.TrimPrefix(readme.next(t, "make push")[0], "IMAGE=")
	release.Upgrade(t, append(
		slices.DeleteFunc(readme.next(t, "helm upgrade --install rmproxy"), func(word string) bool { return word == "--wait" }),
		"--set", "webhook.port="+port, "--set", `webhook.namespaceSelector.matchLabels.kubernetes\.io/metadata\.name=`+ns.Name)...)
	release.StartPod(t, "webhook", rmproxy.Binary(t), port)
	release.Kubectl(t, readme.next(t, "kubectl")...)

	const workers = 2
	session, manager := flink.Submit(t, ns, workers, readme.next(t, "bin/kubernetes-session.sh")...)
	t.Cleanup(func() { // or every later -A would find it
		if err := ns.Pods().Delete(context.WithoutCancel(t.Context()), manager.Name, *metav1.NewDeleteOptions(0)); err != nil {
			t.Error(err)
		}
	})
	images := injected.Images(t, flink.ImageName, session.Image)
	images[image] = images[injected.Image]
	pod := kubelet.RunJVMPod(t, ns, manager, images, func() bool { return len(ns.Creates(t)) > 1 })
	kubelet.StartHost(t, ns).Place(t, ns, manager.Name, pod.AdminURL)
	getPods := readme.next(t, "kubectl")
	awaitOutput(t, manager.Name+` +\d/2 `, func() string { return release.Kubectl(t, getPods...) })

	nodes := kubelet.StartPool(t, ns, kubelet.Pool{Nodes: 2}, kubelet.Stall)
	nodes.ServeLogs(t, ns, func(string) string { return "java.lang.OutOfMemoryError: Metaspace\n" })
	nodes.SetFaultByPod(func(pod *corev1.Pod) kubelet.Fault {
		if pod.Name == manager.Name {
			return kubelet.None
		}
		return kubelet.Crash
	})
	awaitOutput(t, `SchedulingGated`, func() string { return release.Kubectl(t, getPods...) })

	user := newOnCall(t, ns)
	all, one := readme.next(t, "rmproxy"), readme.next(t, "rmproxy")
	t.Log(awaitOutput(t, ns.Name+`/etl: .*exited with code 1.*\n.*OutOfMemoryError`, func() string { return user.want(t, "", 0, all...) }))
	t.Log(awaitOutput(t, readme.sample, func() string { return user.want(t, "", 0, one...) }))

	page := process.StartFor(t, process.Spec{Name: "page", Dir: t.TempDir(), Args: slices.Concat(
		[]string{rmproxy.Binary(t)}, readme.next(t, "rmproxy"), []string{user.kubeconfig})})
	const address = `http://127\.0\.0\.1:\d+/\w+/`
	view := regexp.MustCompile(address).FindString(awaitOutput(t, address, page.Log)) + "page/view"
	if code, body := loopback.Get(t, view); code != http.StatusOK || !strings.Contains(string(body), "exited with code 1") {
		t.Errorf("the page lacks the cause: %d %s", code, body)
	}
	user.want(t, `/etl is closed`, 0, readme.next(t, "rmproxy")...)
	if len(readme.commands) > 0 {
		t.Errorf("the README's commands %q were not run", readme.commands)
	}

	awaitOutput(t, `State: +open`, func() string { return user.want(t, "", 0, one...) })
	nodes.SetFault(kubelet.None)
	awaitOutput(t, `Workers: +0 parked, 0 starting, 2 running`, func() string { return user.want(t, "", 0, one...) })
}

// A readmeGuide is the README's part on Flink.
type readmeGuide struct {
	commands []string // those that are yet to be run
	sample   string   // a pattern for the output that it shows
}

func readReadme(t *testing.T, namespace string) *readmeGuide {
	t.Helper()
	root, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	data, err := os.ReadFile(filepath.Join(root, "README.md"))
	if err != nil {
		t.Fatal(err)
	}
	_, text, _ := strings.Cut(string(data), "\n## Guard a Flink job\n")
	text, _, _ = strings.Cut(text, "\n## Measured\n")

	guide, local := new(readmeGuide), strings.NewReplacer("\\\n", "", "default", namespace, " deploy/", " "+root+"/deploy/")
	for _, block := range regexp.MustCompile("(?s)```(sh|text)\n(.*?)```").FindAllStringSubmatch(text, -1) {
		if block[1] == "text" {
			// Other lines may come between its lines. Only times and generated names may differ.
			varies := strings.NewReplacer("\n", `\n(?s:.*)`, "in 8s", `in \d+s`, "node-1", `\S+`, "1-5", `1-\d+`)
			guide.sample = varies.Replace(regexp.QuoteMeta(block[2]))
			continue
		}
		for line := range strings.Lines(local.Replace(block[2])) {
			command, _, _ := strings.Cut(line, "#")
			guide.commands = append(guide.commands, command)
		}
	}
	if guide.sample == "" {
		t.Fatal("the README shows no output")
	}
	return guide
}

// next returns the remaining words of the next command, which must begin as given.
func (g *readmeGuide) next(t *testing.T, beginning string) []string {
	t.Helper()
	if len(g.commands) == 0 || !strings.HasPrefix(g.commands[0], beginning+" ") {
		t.Fatalf("want %q next in the README, which goes on with %q", beginning, g.commands)
	}
	words := strings.Fields(g.commands[0][len(beginning):])
	g.commands = g.commands[1:]
	return words
}

// awaitOutput returns the first output that matches.
func awaitOutput(t *testing.T, pattern string, run func() string) (output string) {
	t.Helper()
	if !await.Within(2*time.Minute, func() bool {
		time.Sleep(time.Second) // most runs start a process
		output = run()
		return regexp.MustCompile(pattern).MatchString(output)
	}) {
		t.Fatalf("want a match of %s, got\n%s", pattern, output)
	}
	return output
}
