{{- if .Values.gateway.enabled }}
{{- $gateway := list . "gateway" }}
{{- $name := printf "%s-gateway" (include "rmproxy.name" .) }}
{{- $toml := include "rmproxy.gatewayToml" . }}
{{- $secrets := include "rmproxy.secrets" . | fromJsonArray }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "rmproxy.metadata" $gateway | nindent 2 }}
data: {{- dict "rmproxy.toml" $toml | toYaml | nindent 2 }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "rmproxy.metadata" $gateway | nindent 2 }}
spec:
  # With --reuse-values, a release that is older than the value has none.
  replicas: {{ .Values.gateway.replicas | default 2 }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {{- include "rmproxy.selector" $gateway | nindent 6 }}
  template:
    metadata:
      labels: {{- include "rmproxy.labels" $gateway | nindent 8 }}
      annotations:
        # A new pod ends the managers' watches, so keys that reload in place are left out.
        rmproxy/config-checksum: {{ omit (fromToml $toml) "mode" "limiter" "breaker" "dedupe" "policy" "fleet" | toJson | sha256sum | quote }}
        {{- with .Values.gateway.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ $name }}
      # The answer to a create that was sent may take 40 s.
      terminationGracePeriodSeconds: 60
      {{- include "rmproxy.podSettings" $gateway | nindent 6 }}
      {{- include "rmproxy.spread" $gateway | nindent 6 }}
      containers:
        - name: gateway
          image: {{ include "rmproxy.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - gateway
            - --config=/etc/rmproxy/config/rmproxy.toml
            - --deployment={{ .Release.Namespace }}/{{ $name }}
            - --peer-listen=:7472
            {{- range ternary (list "") (.Values.gateway.namespaces | default (list .Release.Namespace)) .Values.gateway.allNamespaces }}
            - --namespace={{ . }}
            {{- end }}
            {{- if not .Values.gateway.tls.secretName }}
            - --tls-secret={{ .Release.Namespace }}/{{ $name }}
            {{- $host := include "rmproxy.host" $gateway }}
            {{- range concat (list $host (printf "%s.cluster.local" $host)) .Values.gateway.tls.extraNames }}
            - --tls-name={{ . }}
            {{- end }}
            {{- range .Values.gateway.namespaces | default (list .Release.Namespace) }}
            - --ca-config-map={{ . }}/{{ include "rmproxy.globalName" $ }}-ca
            {{- end }}
            {{- end }}
          env:
            - {name: RMPROXY_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: RMPROXY_POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          ports:
            - {name: https, containerPort: 7470}
            - {name: rmproxy-admin, containerPort: 7471}
            - {name: peer, containerPort: 7472}
          readinessProbe:
            httpGet: {path: /readyz, port: rmproxy-admin}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: rmproxy-admin}
            timeoutSeconds: 5
          lifecycle: {{ include "rmproxy.lifecycle" . }}
          resources: {{- toYaml .Values.gateway.resources | nindent 12 }}
          securityContext: {{- include "rmproxy.restricted" . | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/rmproxy/config, readOnly: true}
            {{- if .Values.gateway.tls.secretName }}
            - {name: tls, mountPath: /etc/rmproxy/tls, readOnly: true}
            {{- end }}
            - {name: state, mountPath: /var/lib/rmproxy}
            {{- range $i, $secret := $secrets }}
            - {name: secret-{{ $i }}, mountPath: /etc/rmproxy/secrets/{{ $secret }}, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ $name }}}
        {{- if .Values.gateway.tls.secretName }}
        - {{ include "rmproxy.tlsVolume" $gateway | indent 10 | trim }}
        {{- end }}
        - name: state
          emptyDir: {medium: Memory} # One on disk would keep the cluster autoscaler from removing the node.
        {{- range $i, $secret := $secrets }}
        - name: secret-{{ $i }}
          secret: {secretName: {{ quote $secret }}, optional: true}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "rmproxy.metadata" $gateway | nindent 2 }}
spec:
  type: ClusterIP
  selector: {{- include "rmproxy.selector" $gateway | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
---
{{ include "rmproxy.disruptionBudget" $gateway }}
{{- end }}
