apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "verbot.metadata" (list . "agent") | nindent 2 }}
  annotations:
    # The agent's pod outlives helm uninstall by its grace period, and must not have the whole network meanwhile.
    helm.sh/resource-policy: keep
spec:
  podSelector:
    matchLabels:
      {{- include "verbot.labels" (list . "agent") | nindent 6 }}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - podSelector:
            matchLabels:
              {{- include "verbot.labels" (list . "proxy") | nindent 14 }}
      ports:
        {{- include "verbot.ports" . | nindent 8 }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "verbot.metadata" (list . "proxy") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "verbot.labels" (list . "proxy") | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              {{- include "verbot.labels" (list . "agent") | nindent 14 }}
      ports:
        {{- include "verbot.ports" . | nindent 8 }}
    {{- with .Values.metrics.from }}
    - from: {{ toJson . }}
      ports:
        - {protocol: TCP, port: 9090}
    {{- end }}
  egress: {{ toJson .Values.proxy.egress }}
