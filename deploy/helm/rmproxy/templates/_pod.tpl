{{/* What the chart's pods have in common. Takes (list $ COMPONENT). */}}
{{- define "rmproxy.podSettings" -}}
{{- $ := first . -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
{{- with $.Values.imagePullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
{{- range $key, $value := pick (get $.Values (last .)) "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- with $value }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
{{- end -}}

{{/* No user is named: each image has a numeric one, and some clusters assign their own. */}}
{{- define "rmproxy.restricted" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end -}}

{{/* Keeps a pod serving until its Service has dropped it. The image has no sleep command for older clusters. */}}
{{- define "rmproxy.lifecycle" -}}
{{- if semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version -}}
{preStop: {sleep: {seconds: 5}}}
{{- else -}}
{}
{{- end -}}
{{- end -}}

{{/* Empty for no. With --reuse-values, a release that is older than the value has none. */}}
{{- define "rmproxy.readsLimitRanges" -}}
{{ if ne (toString .Values.webhook.readLimitRanges) "false" }}true{{ end }}
{{- end -}}

{{/* Empty for no. */}}
{{- define "rmproxy.webhookHasRights" -}}
{{ if or (include "rmproxy.readsLimitRanges" .) (not .Values.webhook.tls.secretName) }}true{{ end }}
{{- end -}}

{{/* Keeps a component's pods on different nodes where it can. Takes (list $ COMPONENT). */}}
{{- define "rmproxy.spread" -}}
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "rmproxy.selector" . | nindent 8 }}
{{- end -}}

{{/* Has a drain take one of a component's pods at a time. Takes (list $ COMPONENT). */}}
{{- define "rmproxy.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "rmproxy.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "rmproxy.selector" . | nindent 6 }}
{{- end -}}
