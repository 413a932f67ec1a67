{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "bloomgate.metadata" . | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  # Makes the job "bloomgate", as the rules and the dashboard expect, whatever the release's name.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "bloomgate.selector" . | nindent 6 }}
      app.kubernetes.io/component: ops
  endpoints:
    - port: ops
      interval: {{ .Values.serviceMonitor.interval }}
      {{- if .Values.tlsSecret }}
      scheme: https
      tlsConfig: {{ toJson .Values.serviceMonitor.tlsConfig }}
      {{- end }}
{{- end }}
