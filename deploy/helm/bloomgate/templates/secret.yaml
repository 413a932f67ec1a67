{{- if not .Values.tokens.existingSecret }}
{{- $grants := dict "admin-token" "admin" "write-token" "write" "read-token" "read" }}
{{- with .Values.tokens.followerPrefix }}
{{- $_ := set $grants "follower-token" (printf "admin %s" .) }}
{{- end }}
{{- /* An upgrade keeps the tokens that the cluster already has. */}}
{{- $stored := (lookup "v1" "Secret" .Release.Namespace (include "bloomgate.name" .)).data | default dict }}
{{- $file := "" }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "bloomgate.metadata" . | nindent 2 }}
data:
  {{- range $key, $grant := $grants }}
  {{- $token := get $stored $key | b64dec | default (randAlphaNum 40) }}
  {{- $file = printf "%s%s %s\n" $file $token $grant }}
  {{ $key }}: {{ b64enc $token | quote }}
  {{- end }}
  tokens: {{ b64enc $file | quote }}
{{- end }}
