{{- if .Values.gateway.enabled }}
{{- $gateway := list . "gateway" }}
{{- $namespaces := .Values.gateway.namespaces | default (list .Release.Namespace) }}
{{- $kind := "Role" }}
{{- if .Values.gateway.allNamespaces }}{{ $kind = "ClusterRole" }}{{ $namespaces = list "" }}{{ end }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "rmproxy.metadata" $gateway | nindent 2 }}
{{- range $namespaces }}
---
# Creates carry their callers' credentials, so the gateway needs no right to create pods or Jobs.
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ include "rmproxy.globalName" $ }}
  {{- with . }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "rmproxy.labels" $gateway | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, patch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list, patch]}
  - {apiGroups: [""], resources: [events], verbs: [create, list]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ include "rmproxy.globalName" $ }}
  {{- with . }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "rmproxy.labels" $gateway | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ include "rmproxy.globalName" $ }}
subjects:
  - kind: ServiceAccount
    name: {{ include "rmproxy.name" $ }}-gateway
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
