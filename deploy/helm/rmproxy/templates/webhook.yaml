{{- if .Values.webhook.enabled }}
{{- $webhook := list . "webhook" }}
{{- $name := printf "%s-webhook" (include "rmproxy.name" .) }}
{{- $toml := include "rmproxy.sidecarToml" . }}
{{- $hasNative := semverCompare ">=1.29.0-0" .Capabilities.KubeVersion.Version }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "rmproxy.metadata" $webhook | nindent 2 }}
data: {{- dict "rmproxy.toml" $toml | toYaml | nindent 2 }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "rmproxy.metadata" $webhook | nindent 2 }}
spec:
  replicas: {{ .Values.webhook.replicas }}
  # Pods that are created while no replica is ready go unguarded.
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {{- include "rmproxy.selector" $webhook | nindent 6 }}
  template:
    metadata:
      labels: {{- include "rmproxy.labels" $webhook | nindent 8 }}
      annotations:
        # A running webhook would only log a bad file. A rollout makes "helm upgrade --wait" fail on it.
        rmproxy/config-checksum: {{ sha256sum $toml | quote }}
        {{- with .Values.webhook.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      {{- if include "rmproxy.webhookHasRights" . }}
      serviceAccountName: {{ $name }}
      {{- else }}
      automountServiceAccountToken: false
      {{- end }}
      {{- include "rmproxy.podSettings" $webhook | nindent 6 }}
      {{- include "rmproxy.spread" $webhook | nindent 6 }}
      containers:
        - name: webhook
          image: {{ include "rmproxy.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - webhook
            - --listen=:{{ .Values.webhook.port }}
            {{- if .Values.webhook.tls.secretName }}
            - --tls-cert=/etc/rmproxy/tls/tls.crt
            - --tls-key=/etc/rmproxy/tls/tls.key
            {{- else }}
            - --tls-secret={{ .Release.Namespace }}/{{ $name }}
            - --tls-name={{ include "rmproxy.host" $webhook }}
            - --registration=zz-{{ include "rmproxy.globalName" . }}
            {{- end }}
            - --config=/etc/rmproxy/config/rmproxy.toml
            {{- if include "rmproxy.readsLimitRanges" . }}
            - --read-limit-ranges
            {{- end }}
            - {{ printf "--image=%s" (include "rmproxy.image" .) | quote }}
            - --image-pull-policy={{ .Values.image.pullPolicy }}
            - --sidecar={{ .Values.sidecar.kind | default (ternary "native" "ordinary" $hasNative) }}
            {{- range $bound, $amounts := .Values.sidecar.resources }}
            {{- range $resource, $amount := $amounts }}
            - --{{ $resource }}-{{ trimSuffix "s" $bound }}={{ toJson $amount | trimAll "\"" }}
            {{- end }}
            {{- end }}
            {{- range include "rmproxy.secrets" . | fromJsonArray }}
            - --secret={{ . }}
            {{- end }}
          ports:
            - {name: https, containerPort: {{ .Values.webhook.port }}}
          readinessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
          lifecycle: {{ include "rmproxy.lifecycle" . }}
          resources: {{- toYaml .Values.webhook.resources | nindent 12 }}
          securityContext: {{- include "rmproxy.restricted" . | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/rmproxy/config, readOnly: true}
            {{- if .Values.webhook.tls.secretName }}
            - {name: tls, mountPath: /etc/rmproxy/tls, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ $name }}}
        {{- if .Values.webhook.tls.secretName }}
        - {{ include "rmproxy.tlsVolume" $webhook | indent 10 | trim }}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "rmproxy.metadata" $webhook | nindent 2 }}
spec:
  type: ClusterIP
  selector: {{- include "rmproxy.selector" $webhook | nindent 4 }}
  ports:
    - {name: https, port: {{ .Values.webhook.port }}, targetPort: https}
---
{{ include "rmproxy.disruptionBudget" $webhook }}
{{- end }}
