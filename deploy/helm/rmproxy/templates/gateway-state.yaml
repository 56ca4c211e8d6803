{{- if .Values.gateway.enabled }}
{{- $name := printf "%s-gateway" (include "rmproxy.name" .) }}
# The pod in charge keeps budgets, pauses and cool-downs here for the next.
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-state
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rmproxy.labels" (list . "gateway") | nindent 4 }}
---
{{ include "rmproxy.role" (list . "gateway" "Role" $name .Release.Namespace) }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $name }}-state{{ if not .Values.gateway.tls.secretName }}, {{ $name }}{{ end }}]
    verbs: [get, update]
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ $name }}], verbs: [get, update]}
  - {apiGroups: [apps], resources: [deployments], resourceNames: [{{ $name }}], verbs: [get]}
{{- end }}
