{{- if and .Values.webhook.enabled (include "rmproxy.webhookHasRights" .) }}
{{- $name := printf "%s-webhook" (include "rmproxy.name" .) }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "rmproxy.metadata" (list . "webhook") | nindent 2 }}
---
{{ include "rmproxy.role" (list . "webhook" "ClusterRole" (printf "%s-webhook" (include "rmproxy.globalName" .)) "") }}
rules:
  {{- if include "rmproxy.readsLimitRanges" . }}
  # A sidecar that breaks its namespace's LimitRange would get the manager's pod refused.
  - {apiGroups: [""], resources: [limitranges], verbs: [list]}
  {{- end }}
  {{- if not .Values.webhook.tls.secretName }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [zz-{{ include "rmproxy.globalName" . }}]
    verbs: [get, patch]
---
{{ include "rmproxy.role" (list . "webhook" "Role" $name .Release.Namespace) }}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ $name }}], verbs: [get, update]}
  {{- end }}
{{- end }}
