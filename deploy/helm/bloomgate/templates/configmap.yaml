apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "bloomgate.metadata" . | nindent 2 }}
data:
  bloomgate.toml: {{ .Values.config | toJson }}
