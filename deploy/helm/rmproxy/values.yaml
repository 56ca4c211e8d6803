# Every value of the chart, at its default. An unknown one is an error. See also docs/helm.md.

# For the sidecars, the webhook and the gateway. None is published: push one with "make push IMAGE=REPOSITORY:TAG".
image:
  repository: rmproxy
  # Empty: the chart's appVersion.
  tag: ""
  # "sha256:...", to pin the tag.
  digest: ""
  pullPolicy: IfNotPresent
# For the chart's own pods, as [{name: NAME}]. A sidecar is pulled with the secrets of the pod that it joins.
imagePullSecrets: []

# rmproxy's TOML, for the sidecars and the gateway: --set-file config=rmproxy.toml
# Whoever can read a guarded pod can read this.
config: ""
# Secrets to mount at /etc/rmproxy/secrets/NAME, for the files that config names.
# Each proxy looks for them in its own namespace. With [rmproxy-admin], config can have
# admin.token_file = "/etc/rmproxy/secrets/rmproxy-admin/token".
secrets: []

# The container that the webhook adds.
sidecar:
  # "native" needs Kubernetes 1.29; use "ordinary" while any kubelet is older. Empty: by the API server's version.
  kind: ""
  # Requests and limits for cpu and memory. One that is left out keeps the webhook's default, and "" removes it.
  # The defaults are requests of 50m and 64Mi, and limits of 500m and 256Mi.
  resources: {}

# Adds the sidecar to pods with the label rmproxy/inject: "true".
webhook:
  enabled: true
  replicas: 2
  # The API server must be able to reach the webhook's pods on this port.
  port: 8443
  # After this long, the pod is created without a sidecar.
  timeoutSeconds: 5
  # Lets it list LimitRanges in every namespace, to fit the sidecar to them.
  readLimitRanges: true
  # Narrows injection to some namespaces.
  namespaceSelector: {}
  # For the MutatingWebhookConfiguration, such as cert-manager.io/inject-ca-from.
  annotations: {}
  tls:
    # Your own kubernetes.io/tls Secret. Empty: the pods make a certificate, and keep it across upgrades.
    # Yours must be valid for rmproxy-webhook.NAMESPACE.svc.
    secretName: ""
    # In PEM, the CA of your own Secret, unless an annotation has it injected.
    caBundle: ""
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 128Mi}
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}

# One shared proxy, for managers that cannot take a sidecar.
gateway:
  enabled: false
  # All forward traffic, and one decides on creates. With 1, a drain leaves the managers without an API server for a while.
  replicas: 2
  # Where its managers create pods. It may watch pods there, and puts its CA there, so create them first.
  # Empty: the release's namespace.
  namespaces: []
  # Lets it watch the pods of every namespace.
  allNamespaces: false
  # TOML to use in place of config. The chart overrides its listen addresses, TLS keys and state.file.
  config: ""
  tls:
    # Your own kubernetes.io/tls Secret. Empty: the pods make a certificate, and keep it across upgrades.
    secretName: ""
    # DNS names for the chart's certificate, beside those of the Service.
    extraNames: []
  resources:
    requests: {cpu: 100m, memory: 64Mi}
    limits: {memory: 512Mi}
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}

# One start rate for all sidecars and the gateway together, kept in your Valkey or Redis.
fleet:
  # Empty: no fleet limit. A password goes in the Secret below, never here.
  url: ""
  # The [fleet] keys of config.example.toml. Each keeps the value in config, or else rmproxy's default, while it is null.
  name: null
  rate: null
  burst: null
  fallbackRate: null
  # A Secret in each proxy's own namespace, and its keys for the store's password and CA. Empty: none.
  secret:
    name: ""
    passwordKey: password
    caKey: ""

# Scrapes the gateway and all sidecars. It needs the Prometheus operator, and the labels that
# your Prometheus selects: for kube-prometheus-stack, release: NAME.
podMonitor:
  enabled: false
  interval: 30s
  labels: {}
# The alerts, with the same needs.
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap with the dashboard, for the loader in Grafana's chart.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

# For trying traces out: it keeps 20,000 in memory, and asks for no login. It becomes
# tracing.endpoint unless config has one. Its UI answers only to a port-forward, on 16686.
jaeger:
  enabled: false
  image: jaegertracing/jaeger:2.12.0
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 512Mi}
