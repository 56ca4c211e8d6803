{{- if and .Values.gateway.enabled (not .Values.gateway.tls.secretName) }}
{{- $ca := include "rmproxy.knownCA" (list . "gateway") }}
{{ include "rmproxy.tlsSecret" (list . "gateway") }}
{{- range .Values.gateway.namespaces | default (list .Release.Namespace) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "rmproxy.globalName" $ }}-ca
  namespace: {{ quote . }}
  labels: {{- include "rmproxy.labels" (list $ "gateway") | nindent 4 }}
{{- with $ca }}
data:
  ca.crt: {{ b64dec . | quote }}
{{- end }}
---
{{- $name := printf "%s-ca" (include "rmproxy.globalName" $) }}
{{ include "rmproxy.role" (list $ "gateway" "Role" $name .) }}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [{{ $name }}], verbs: [get, patch]}
{{- end }}
{{- end }}
