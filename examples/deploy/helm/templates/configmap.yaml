apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "nowstream.name" . }}
  labels: {{- include "nowstream.labels" . | nindent 4 }}
data:
  nowstream.yaml: {{ required "config is not set; add --set-file config=nowstream.yaml" .Values.config | quote }}
