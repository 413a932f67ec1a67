{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "bloomgate.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "bloomgate.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  # A rule without peers would admit everyone, so such a rule is left out.
  ingress:
    {{- with .Values.networkPolicy.clients }}
    - from: {{ toJson . }}
      ports:
        - port: 7420
        {{- if $.Values.redis.enabled }}
        - port: 6379
        {{- end }}
    {{- end }}
    {{- with .Values.networkPolicy.scrapers }}
    - from: {{ toJson . }}
      ports:
        - port: 7421
    {{- end }}
{{- end }}
