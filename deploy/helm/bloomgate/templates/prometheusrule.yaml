{{- if .Values.prometheusRule.enabled }}
{{- /* rules.yml is a symbolic link to deploy/prometheus/rules.yml. */}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "bloomgate.metadata" . | nindent 2 }}
    {{- with .Values.prometheusRule.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- .Files.Get "rules.yml" | nindent 2 }}
{{- end }}
