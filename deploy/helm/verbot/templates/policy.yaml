apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "verbot.metadata" (list . "policy") | nindent 2 }}
data:
  {{- /* With no line break at its end, a file that has become shorter would be taken for half saved. */}}
  {{- range $name, $text := merge (dict "policy.rules" .Values.policy) .Values.policyFiles }}
  {{ quote $name }}: {{ printf "%s\n" (trimSuffix "\n" $text) | toJson }}
  {{- end }}
