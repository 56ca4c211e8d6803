{{/* Binds a role to a component's account. Takes (list $ COMPONENT KIND NAME NAMESPACE), and is followed by the role's rules. */}}
{{- define "rmproxy.role" -}}
{{- $ := first . -}}
{{- $component := slice . 0 2 -}}
{{- $metadata := dict "name" (index . 3) "labels" (include "rmproxy.labels" $component | fromYaml) -}}
{{- with last . }}{{ $_ := set $metadata "namespace" . }}{{ end -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ index . 2 }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ index . 2 }}, name: {{ index . 3 }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "rmproxy.name" $ }}-{{ index . 1 }}
    namespace: {{ $.Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ index . 2 }}
metadata: {{- toYaml $metadata | nindent 2 }}
{{- end -}}
