{{/* A StatefulSet's name must leave room for the revision hash in a label of 63 characters. */}}
{{- define "bloomgate.name" -}}
{{- ternary .Release.Name (printf "%s-bloomgate" .Release.Name) (contains "bloomgate" .Release.Name) | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{- define "bloomgate.selector" -}}
app.kubernetes.io/name: bloomgate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "bloomgate.labels" -}}
{{ include "bloomgate.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "bloomgate.metadata" -}}
name: {{ include "bloomgate.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "bloomgate.labels" . | nindent 2 }}
{{- end }}
