{{/*
The Secret in which a component's pods keep the certificate that they make. Takes (list $ COMPONENT).
It is rendered empty, so that every render is the same. One of the type kubernetes.io/tls is from a
release that made the certificate itself: its type cannot change, and clients trust its CA.
*/}}
{{- define "rmproxy.tlsSecret" -}}
{{- $old := lookup "v1" "Secret" (first .).Release.Namespace (printf "%s-%s" (include "rmproxy.name" (first .)) (last .)) -}}
apiVersion: v1
kind: Secret
metadata: {{- include "rmproxy.metadata" . | nindent 2 }}
{{- if eq (toString $old.type) "kubernetes.io/tls" }}
type: {{ $old.type }}
data: {{- toYaml $old.data | nindent 2 }}
{{- end }}
{{- end -}}

{{/* That Secret's CA in base64, if Helm can see one, so that an upgrade never takes it from a client. Takes (list $ COMPONENT). */}}
{{- define "rmproxy.knownCA" -}}
{{- $old := lookup "v1" "Secret" (first .).Release.Namespace (printf "%s-%s" (include "rmproxy.name" (first .)) (last .)) -}}
{{- get ($old.data | default dict) "ca.crt" -}}
{{- end -}}

{{/* The volume with the user's own certificate. Takes (list $ COMPONENT). */}}
{{- define "rmproxy.tlsVolume" -}}
name: tls
secret:
  secretName: {{ (get (first .).Values (last .)).tls.secretName | quote }}
  items:
    - {key: tls.crt, path: tls.crt}
    - {key: tls.key, path: tls.key}
{{- end -}}
