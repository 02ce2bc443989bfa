{{- $isJob := eq .Values.agent.kind "Job" }}
{{- if not .Values.agent.command }}
{{- fail "set agent.command to the command to run, as a list" }}
{{- end }}
# Not the namespace's default account, to which a cloud's webhook may attach a token.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "verbot.metadata" (list . "agent") | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: {{ ternary "batch/v1" "apps/v1" $isJob }}
kind: {{ .Values.agent.kind }}
metadata:
  {{- include "verbot.metadata" (list . "agent") | nindent 2 }}
spec:
  {{- if $isJob }}
  backoffLimit: 3
  {{- else }}
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "verbot.labels" (list . "agent") | nindent 6 }}
  {{- end }}
  template:
    metadata:
      labels:
        {{- include "verbot.labels" (list . "agent") | nindent 8 }}
      annotations:
        {{- include "verbot.identityAnnotation" . | nindent 8 }}
    spec:
      restartPolicy: {{ ternary "OnFailure" "Always" $isJob }}
      serviceAccountName: {{ .Release.Name }}-agent
      automountServiceAccountToken: false
      # With no DNS, the proxy's address comes from the variables that the kubelet sets each time it starts a container.
      enableServiceLinks: true
      dnsPolicy: None
      dnsConfig: {nameservers: [127.0.0.1]}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      securityContext:
        {{- include "verbot.podSecurity" .Values.agent.user | nindent 8 }}
      initContainers:
        - name: setup
          image: {{ include "verbot.image" . }}
          command:
            - verbot
            - proxy
            - env
            - --host=$({{ .Release.Name | upper | replace "-" "_" }}_PROXY_SERVICE_HOST)
            - --port=3128
            - --password-file=/run/verbot/password/password
            - --env-file=/run/verbot/client/env
          resources: {{ toJson .Values.proxy.resources }}
          securityContext:
            {{- include "verbot.containerSecurity" . | nindent 12 }}
          volumeMounts:
            - {name: password, mountPath: /run/verbot/password, readOnly: true}
            - {name: client, mountPath: /run/verbot/client}
      containers:
        - name: agent
          image: {{ required "set agent.image to the image that the agent runs in" .Values.agent.image | quote }}
          workingDir: /home/agent
          command: [/bin/sh, -ec, '. /run/verbot/client/env; exec "$@"', agent]
          args: {{ toJson .Values.agent.command }}
          env:
            - {name: HOME, value: /home/agent}
            {{- range .Values.agent.env }}
            - {{ toJson . }}
            {{- end }}
          resources: {{ toJson .Values.agent.resources }}
          securityContext:
            {{- include "verbot.containerSecurity" . | nindent 12 }}
          volumeMounts:
            - {name: client, mountPath: /run/verbot/client}
            - {name: home, mountPath: /home/agent}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: password
          secret:
            secretName: {{ include "verbot.identitySecret" . }}
            items: [{key: password, path: password}]
        - {name: client, emptyDir: {}}
        - {{ merge (dict "name" "home") (.Values.agent.home | default (dict "emptyDir" dict)) | toJson }}
        - {name: tmp, emptyDir: {}}
