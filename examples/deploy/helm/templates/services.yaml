# Any worker answers for all streams. Reads need no token, so keep this inside the cluster.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "nowstream.name" . }}
  labels:
    {{- include "nowstream.labels" . | nindent 4 }}
    app.kubernetes.io/component: api
spec:
  selector: {{- include "nowstream.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8083, targetPort: http}
---
# Reaches one worker by its pod's name, for the execution details of its streams.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "nowstream.name" . }}-workers
  labels: {{- include "nowstream.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "nowstream.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8083, targetPort: http}
