package inject

import (
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Where the injected container has its files.
const (
	// ConfigDir holds ConfigFile, which the kubelet fills from the pod's annotation.
	ConfigDir  = "/etc/rmproxy/config"
	ConfigFile = "config.toml"
	SecretsDir = "/etc/rmproxy/secrets"
	// StateDir outlasts the container, and no other container sees it.
	StateDir = "/var/lib/rmproxy"
	// TrustDir is what a Client manager sees at AccountDir.
	TrustDir = "/var/run/rmproxy/serviceaccount"
	// ClusterDir has the cluster's CA, for a pod that turns out to get no service account token.
	ClusterDir = "/etc/rmproxy/cluster"

	// AccountDir is where every in-cluster client looks for its token and CA.
	AccountDir = "/var/run/secrets/kubernetes.io/serviceaccount"
	// MovedAccountDir is where a Client manager has the volume that TrustDir displaced, if it had one.
	MovedAccountDir = "/var/run/secrets/rmproxy/serviceaccount"
)

// The variables that name the pod.
const (
	PodNameVariable      = "RMPROXY_POD_NAME"
	PodNamespaceVariable = "RMPROXY_POD_NAMESPACE"
)

// MemoryLimitVariable tells an ordinary sidecar its container's limit, in bytes.
const MemoryLimitVariable = "RMPROXY_MEMORY_LIMIT"

// ContainerName is the injected container's.
const ContainerName = "rmproxy"

// AwaitTimeout is how long the container's probe and its postStart hook wait for the proxy.
const AwaitTimeout = time.Minute

const (
	adminPort     = 7471
	adminPortName = "rmproxy-admin"

	// What the image has.
	imageProgram = "/rmproxy"
	imageUser    = 65532
)

// The container's arguments that a revisit reads.
const (
	ordinaryArg   = "--ordinary"
	sparkLimitArg = "--spark-limit-lifted"
)

func managerArg(m Manager) string { return "--manager=" + string(m) }

func (p *plan) addSidecar() {
	container := p.container()
	for _, v := range p.volumes() {
		container.VolumeMounts = append(container.VolumeMounts, v.mount)
		p.edit(Append(volumesPath, corev1.Volume{Name: v.mount.Name, VolumeSource: v.source}))
	}
	if p.account != nil {
		account := *p.account
		account.MountPath, account.ReadOnly = AccountDir, true
		container.VolumeMounts = append(container.VolumeMounts, account)
	}
	if p.options.Ordinary {
		p.addOrdinary(container)
		return
	}
	container.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	p.edit(Append(initContainersPath, container))
}

// addOrdinary puts the sidecar first: the kubelet starts containers in order, and waits for each one's hook.
func (p *plan) addOrdinary(container corev1.Container) {
	container.Args = append(container.Args, ordinaryArg)
	if policy := p.Pod.Spec.RestartPolicy; policy != corev1.RestartPolicyAlways && (policy != "" || p.Partial && p.Manager == Spark) {
		container.Args = append(container.Args, "--pod-finishes")
	}
	container.Env = append(container.Env, corev1.EnvVar{Name: MemoryLimitVariable, ValueFrom: &corev1.EnvVarSource{
		ResourceFieldRef: &corev1.ResourceFieldSelector{Resource: "limits.memory"},
	}})
	container.LivenessProbe = nil // Under restartPolicy Never, a killed container stays dead.
	container.Lifecycle = &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{Exec: awaitProxy()}}
	at := containersPath.index(0)
	// Spark takes a template's first container for the driver, and Flink's operator merges by
	// position. Both then move their own container to the end.
	if p.Redirected || p.Partial && p.Manager == Spark && !isSubmitted(p.main) {
		at = containersPath.key(End)
	}
	p.edit(insert(at, container))
	if p.Pod.Annotations[defaultContainerAnnotation] == "" && p.main.Name != "" {
		p.edit(Annotate(defaultContainerAnnotation, p.main.Name))
	}
}

func (p *plan) container() corev1.Container {
	c := corev1.Container{
		Name: ContainerName, Image: p.options.Image, ImagePullPolicy: p.options.PullPolicy,
		Args:  []string{"sidecar", managerArg(p.Manager), "--listen=" + proxyAddress, "--admin-listen=:" + strconv.Itoa(adminPort)},
		Ports: []corev1.ContainerPort{{Name: adminPortName, ContainerPort: adminPort}},
		Env: append(p.serverAddress(),
			corev1.EnvVar{Name: PodNameVariable, ValueFrom: &corev1.EnvVarSource{FieldRef: field("metadata.name")}},
			corev1.EnvVar{Name: PodNamespaceVariable, ValueFrom: &corev1.EnvVarSource{FieldRef: field("metadata.namespace")}},
		),
		// No readiness probe: workers find their manager only while its pod is ready.
		StartupProbe:  startupProbe(),
		LivenessProbe: probe(30 * time.Second),

		Resources:                p.resources,
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		// The user is left to the image or the pod, since some clusters assign one.
		SecurityContext: &corev1.SecurityContext{
			RunAsNonRoot: new(true), ReadOnlyRootFilesystem: new(true), AllowPrivilegeEscalation: new(false),
			Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			SeccompProfile: seccompProfile(),
		},
	}
	if p.sparkLimitLifted {
		c.Args = append(c.Args, sparkLimitArg)
	}
	if p.Manager == Client {
		c.Args = append(c.Args, "--trust-in-memory")
	}
	if p.runsAsRoot() {
		c.SecurityContext.RunAsUser = new(int64(imageUser))
	}
	return c
}

func seccompProfile() *corev1.SeccompProfile {
	return &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}
}

// runsAsRoot says that the sidecar needs a user of its own, or the kubelet would not start it.
func (p *plan) runsAsRoot() bool {
	pod := p.Pod.Spec.SecurityContext
	return pod != nil && pod.RunAsUser != nil && *pod.RunAsUser == 0
}

// awaitProxy runs inside the container. A service mesh takes the pod's inbound traffic, and
// would fail a probe from the kubelet until its own proxy runs, which waits for this one.
func awaitProxy() *corev1.ExecAction {
	return &corev1.ExecAction{Command: []string{imageProgram, "sidecar", "await", loopback + ":" + strconv.Itoa(adminPort)}}
}

func startupProbe() *corev1.Probe { return probe(time.Second) }

func probe(period time.Duration) *corev1.Probe {
	return &corev1.Probe{
		ProbeHandler:   corev1.ProbeHandler{Exec: awaitProxy()},
		TimeoutSeconds: int32(AwaitTimeout.Seconds()) + 5, PeriodSeconds: int32(period.Seconds()), FailureThreshold: 2,
	}
}

func field(name string) *corev1.ObjectFieldSelector {
	return &corev1.ObjectFieldSelector{FieldPath: name}
}

const (
	configVolume       = "rmproxy-config"
	stateVolume        = "rmproxy-state"
	trustVolume        = "rmproxy-trust"
	clusterVolume      = "rmproxy-cluster"
	secretVolumePrefix = "rmproxy-secret-"
)

var volumesPath = path{"spec", "volumes"}

type volume struct {
	mount  corev1.VolumeMount
	source corev1.VolumeSource
}

// volumes are the sidecar's own.
func (p *plan) volumes() []volume {
	// One on disk would keep the cluster autoscaler from removing the node, and must hold no token.
	scratch := corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}}
	// Unlike a ConfigMap, an annotation needs nothing in the pod's namespace.
	config := corev1.VolumeSource{DownwardAPI: &corev1.DownwardAPIVolumeSource{Items: []corev1.DownwardAPIVolumeFile{
		{Path: ConfigFile, FieldRef: field("metadata.annotations['" + configAnnotation + "']")},
	}}}
	volumes := []volume{
		{corev1.VolumeMount{Name: configVolume, MountPath: ConfigDir, ReadOnly: true}, config},
		{corev1.VolumeMount{Name: stateVolume, MountPath: StateDir}, scratch},
	}
	if p.Manager == Client {
		volumes = append(volumes, volume{corev1.VolumeMount{Name: trustVolume, MountPath: TrustDir}, scratch})
	}
	if p.account == nil {
		volumes = append(volumes, volume{
			corev1.VolumeMount{Name: clusterVolume, MountPath: ClusterDir, ReadOnly: true},
			corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{
				LocalObjectReference: corev1.LocalObjectReference{Name: "kube-root-ca.crt"},
				Items:                []corev1.KeyToPath{{Key: "ca.crt", Path: "ca.crt"}},
			}},
		})
	}
	// Numbered, since a Secret's name need not be fit for a volume.
	for i, name := range p.options.Secrets {
		volumes = append(volumes, volume{
			corev1.VolumeMount{Name: secretVolumePrefix + strconv.Itoa(i), MountPath: SecretsDir + "/" + name, ReadOnly: true},
			corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: name, Optional: new(true)}},
		})
	}
	return volumes
}
