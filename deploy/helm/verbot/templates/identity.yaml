{{- if not .Values.identitySecret }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "verbot.metadata" (list . "identity") | nindent 2 }}
data:
  {{- include "verbot.identity" . | nindent 2 }}
{{- end }}
