apiVersion: v1
kind: Service
metadata:
  {{- include "bloomgate.metadata" . | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "bloomgate.selector" . | nindent 4 }}
  ports:
    - name: http
      port: {{ .Values.service.port }}
      targetPort: http
    {{- if .Values.redis.enabled }}
    - name: redis
      port: {{ .Values.redis.port }}
      targetPort: redis
    {{- end }}
---
# The port that needs no token has its own Service, so that a load balancer never exposes it.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "bloomgate.name" . }}-ops
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "bloomgate.labels" . | nindent 4 }}
    app.kubernetes.io/component: ops
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "bloomgate.selector" . | nindent 4 }}
  ports:
    - name: ops
      port: 7421
      targetPort: ops
