{{/* The labels of one side of one release: (list $ "agent") or (list $ "proxy"). */}}
{{- define "verbot.labels" -}}
app.kubernetes.io/name: verbot
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "verbot.metadata" -}}
name: {{ (first .).Release.Name }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "verbot.labels" . | nindent 2 }}
{{- end }}

{{- define "verbot.image" -}}
{{ required "set image to one that has verbot on its PATH" .Values.image | quote }}
{{- end }}

{{- define "verbot.identitySecret" -}}
{{ .Values.identitySecret | default (printf "%s-identity" .Release.Name) | quote }}
{{- end }}

{{/* The data of the chart's own Secret: what the cluster has already, or else made once for the whole rendering. */}}
{{- define "verbot.identity" -}}
{{- if not (hasKey .Values "madeIdentity") }}
{{- $old := lookup "v1" "Secret" .Release.Namespace (printf "%s-identity" .Release.Name) }}
{{- $new := dict "identity" (randAlphaNum 48 | b64enc) "password" (randAlphaNum 32 | b64enc) }}
{{- $_ := set .Values "madeIdentity" ($old.data | default $new) }}
{{- end }}
{{- toYaml .Values.madeIdentity }}
{{- end }}

{{/* An annotation by which a new identity replaces both pods. */}}
{{- define "verbot.identityAnnotation" -}}
checksum/identity: {{ .Values.identitySecret | default (include "verbot.identity" .) | sha256sum | quote }}
{{- end }}

{{- define "verbot.podSecurity" -}}
runAsNonRoot: true
runAsUser: {{ int . }}
runAsGroup: {{ int . }}
fsGroup: {{ int . }}
seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "verbot.containerSecurity" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end }}

{{/* The ports on which the agent reaches its proxy, as a NetworkPolicy lists them. */}}
{{- define "verbot.ports" -}}
- {protocol: TCP, port: 3128}
{{- range .Values.databasePorts }}
- {protocol: TCP, port: {{ int . }}}
{{- end }}
{{- end }}
