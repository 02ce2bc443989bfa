{{- if not (regexMatch "^[a-z][-a-z0-9]*$" .Release.Name) }}
{{- fail "the release's name also names a Service, so it has to start with a letter and have no dot" }}
{{- end }}
apiVersion: v1
kind: Service
metadata:
  {{- include "verbot.metadata" (list . "proxy") | nindent 2 }}
spec:
  selector:
    {{- include "verbot.labels" (list . "proxy") | nindent 4 }}
  ports:
    - {name: proxy, port: 3128}
    {{- range .Values.databasePorts }}
    - {name: database-{{ int . }}, port: {{ int . }}}
    {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "verbot.metadata" (list . "proxy") | nindent 2 }}
spec:
  replicas: 1
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "verbot.labels" (list . "proxy") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "verbot.labels" (list . "proxy") | nindent 8 }}
      annotations:
        {{- include "verbot.identityAnnotation" . | nindent 8 }}
        {{- if .Values.metrics.from }}
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
        {{- end }}
    spec:
      serviceAccountName: {{ quote .Values.proxy.serviceAccountName }}
      automountServiceAccountToken: {{ not (empty .Values.proxy.serviceAccountName) }}
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      terminationGracePeriodSeconds: {{ add .Values.proxy.drainSeconds 10 }}
      securityContext:
        {{- include "verbot.podSecurity" 65532 | nindent 8 }}
      containers:
        - name: proxy
          image: {{ include "verbot.image" . }}
          workingDir: /
          command:
            - verbot
            - proxy
            - --workspace={{ .Release.Name }}
            - --policy=/run/verbot/policy/policy.rules
            - --identity-file=/run/verbot/identity/identity
            - --password-file=/run/verbot/identity/password
            - --listen=:3128
            - --monitor=:9090
            - --trace=-
            - --drain={{ int .Values.proxy.drainSeconds }}s
            {{- range $name, $port := .Values.databasePorts }}
            - {{ printf "--database-port=%s=%d" $name (int $port) | quote }}
            {{- end }}
          env:
            - {name: VERBOT_HOME, value: /run/verbot/state}
            - {name: HOME, value: /run/verbot/tmp}
            - {name: TMPDIR, value: /run/verbot/tmp}
            {{- range .Values.proxy.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: proxy, containerPort: 3128}
            - {name: metrics, containerPort: 9090}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # Until every node has dropped this pod from the Service, new connections still arrive.
            preStop: {sleep: {seconds: 5}}
          resources: {{ toJson .Values.proxy.resources }}
          securityContext:
            {{- include "verbot.containerSecurity" . | nindent 12 }}
          volumeMounts:
            - {name: policy, mountPath: /run/verbot/policy, readOnly: true}
            - {name: identity, mountPath: /run/verbot/identity, readOnly: true}
            - {name: state, mountPath: /run/verbot/state}
            - {name: tmp, mountPath: /run/verbot/tmp}
            {{- range $i, $name := .Values.secrets }}
            - {name: secret-{{ $i }}, mountPath: {{ printf "/run/verbot/secrets/%s" $name | quote }}, readOnly: true}
            {{- end }}
      volumes:
        - {name: policy, configMap: {name: {{ .Release.Name }}-policy}}
        - {name: identity, secret: {secretName: {{ include "verbot.identitySecret" . }}, defaultMode: 288}}
        - {name: state, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        {{- range $i, $name := .Values.secrets }}
        - {name: secret-{{ $i }}, secret: {secretName: {{ quote $name }}, defaultMode: 288}}
        {{- end }}
