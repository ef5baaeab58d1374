apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "nowstream.name" . }}
  labels: {{- include "nowstream.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "nowstream.selector" . | nindent 6 }}
