package inject

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const (
	loopback     = "127.0.0.1"
	proxyPort    = 7470
	proxyAddress = loopback + ":7470"
	// ProxyURL is where Flink and Spark reach the sidecar.
	ProxyURL = "http://" + proxyAddress

	// FlinkVariable names the API server to Flink.
	FlinkVariable = "KUBERNETES_MASTER"
	// SparkProperty names it to a Spark driver.
	SparkProperty = "spark.kubernetes.driver.master"

	hostVariable = "KUBERNETES_SERVICE_HOST"
	portVariable = "KUBERNETES_SERVICE_PORT"
)

// PointedElsewhere is the obstacle of a manager that has been given an API server of its own.
// That may be another cluster's, which the sidecar would not reach.
func PointedElsewhere(setting string) ObstacleError {
	return ObstacleError("it sets " + setting + " itself; remove that, or make it " + ProxyURL)
}

func (p *plan) redirect() error {
	if i := accountMount(p.main); i >= 0 {
		p.account = &p.main.VolumeMounts[i]
	}
	if err := p.avoidWebProxy(); err != nil {
		return err
	}
	switch {
	case p.Manager == Flink:
		return p.redirectFlink()
	case p.Redirected:
		return nil
	case p.Manager == Spark:
		return p.redirectSpark()
	default:
		p.redirectClient()
		return nil
	}
}

func (p *plan) redirectFlink() error {
	set := p.variables(FlinkVariable)
	if slices.ContainsFunc(set, func(v Variable) bool { return v.Value != ProxyURL }) {
		return PointedElsewhere(FlinkVariable)
	}
	if len(set) == 0 && !p.Redirected {
		p.setVariable(FlinkVariable, ProxyURL)
	}
	return nil
}

// redirectSpark relies on the image's entry point, which hands all that follows "driver" to
// spark-submit. There a --conf wins over the properties file.
func (p *plan) redirectSpark() error {
	const setting = SparkProperty + "=" + ProxyURL
	given := slices.IndexFunc(p.main.Args, func(arg string) bool { return strings.HasPrefix(arg, SparkProperty+"=") })
	switch {
	case given >= 0 && p.main.Args[given] != setting:
		return PointedElsewhere(SparkProperty)
	case given >= 0:
	case isSubmitted(p.main):
		args := p.mainAt.key("args")
		p.edit(insert(args.index(1), "--conf"), insert(args.index(2), setting))
	default:
		p.note("Spark cannot be redirected from here: add --conf " + setting + ", or in client mode --master k8s://" + ProxyURL)
	}
	return nil
}

// redirectClient gives the manager the sidecar's version of the service account's directory.
// A subPath over ca.crt would not do: the kubelet's volume is read-only, and swaps its files.
func (p *plan) redirectClient() {
	p.setVariable(hostVariable, loopback)
	p.setVariable(portVariable, strconv.Itoa(proxyPort))
	mounts := p.mainAt.key("volumeMounts")
	// Otherwise the API server decides whether the sidecar gets a token, which it then hands on.
	if p.account != nil {
		p.edit(Set(mounts.index(accountMount(p.main)).key("mountPath"), MovedAccountDir))
	}
	p.edit(Append(mounts, corev1.VolumeMount{Name: trustVolume, MountPath: AccountDir, ReadOnly: true}))
}

func isRedirectedClient(c corev1.Container) bool {
	return slices.Contains(c.Env, corev1.EnvVar{Name: hostVariable, Value: loopback})
}
