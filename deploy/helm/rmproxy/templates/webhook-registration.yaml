{{- if .Values.webhook.enabled }}
{{- $caBundle := b64enc .Values.webhook.tls.caBundle }}
{{- if not .Values.webhook.tls.secretName }}
{{- if $caBundle }}{{ fail "webhook.tls.caBundle needs webhook.tls.secretName: the chart's own certificate has its own CA" }}{{ end }}
{{- $caBundle = include "rmproxy.knownCA" (list . "webhook") }}
{{ include "rmproxy.tlsSecret" (list . "webhook") }}
---
{{- else if not (or $caBundle .Values.webhook.annotations) }}
{{- fail "webhook.tls.secretName needs webhook.tls.caBundle, or webhook.annotations that have a CA injected: without one, no pod would get a sidecar" }}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  # Webhooks are called in the order of these names. The last one sees what the others have added,
  # and they cannot drop or copy what it adds.
  name: zz-{{ include "rmproxy.globalName" . }}
  labels: {{- include "rmproxy.labels" (list . "webhook") | nindent 4 }}
  {{- with .Values.webhook.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
webhooks:
  {{- if semverCompare ">=1.28.0-0" .Capabilities.KubeVersion.Version }}
  # For settings that the label's selector would miss. It obeys a pod's, and warns of another object's.
  - name: misplaced.rmproxy.local
    {{- include "rmproxy.webhookCall" (list . $caBundle) | nindent 4 }}
    matchConditions:
      {{- $isSetting := `key.matches(request.kind.kind == 'Pod' ? '(?i)^rmproxy([.]io)?/inject$' : '(?i)^rmproxy([.]io)?/')` }}
      - name: has-a-setting
        expression: >-
          has(object.metadata.labels) && object.metadata.labels.exists(key, {{ $isSetting }}) ||
          has(object.metadata.annotations) && object.metadata.annotations.exists(key, {{ $isSetting }})
      - name: is-no-labeled-pod
        expression: >-
          request.kind.kind != 'Pod' || !has(object.metadata.labels) || !('rmproxy/inject' in object.metadata.labels)
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
      - operations: [CREATE, UPDATE]
        apiGroups: ["", apps, batch, flink.apache.org, spark.apache.org, sparkoperator.k8s.io]
        apiVersions: ["*"]
        resources: [namespaces, deployments, statefulsets, daemonsets, jobs, cronjobs, flinkdeployments, sparkapplications, scheduledsparkapplications]
  {{- end }}
  - name: inject.rmproxy.local
    {{- include "rmproxy.webhookCall" (list . $caBundle) | nindent 4 }}
    # Another webhook may yet drop a field that it does not know, or make the pod run as root.
    reinvocationPolicy: IfNeeded
    objectSelector:
      matchExpressions:
        - {key: rmproxy/inject, operator: Exists}
        - {key: rmproxy/inject, operator: NotIn, values: ["false"]}
    rules:
      - operations: [CREATE]
        apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        scope: Namespaced
{{- end }}

{{- /* What both webhooks have. Takes (list $ CA_BUNDLE). */}}
{{- define "rmproxy.webhookCall" -}}
{{- $ := first . -}}
admissionReviewVersions: [v1]
sideEffects: None
# A job without its guard is better than no job.
failurePolicy: Ignore
timeoutSeconds: {{ $.Values.webhook.timeoutSeconds }}
{{- with $.Values.webhook.namespaceSelector }}
namespaceSelector: {{- toYaml . | nindent 2 }}
{{- end }}
clientConfig:
  service:
    name: {{ include "rmproxy.name" $ }}-webhook
    namespace: {{ $.Release.Namespace | quote }}
    port: {{ $.Values.webhook.port }}
    path: /inject
  {{- with last . }}
  caBundle: {{ . }}
  {{- end }}
{{- end }}
