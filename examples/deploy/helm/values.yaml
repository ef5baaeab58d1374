# Required: the image, with its tag.
image: ""
imagePullSecrets: []

# Required: the text of nowstream.yaml, as in --set-file config=nowstream.yaml. A change restarts the workers one at a time.
# It is text because Helm would turn `off` into false. The chart sets listen, state_dir and worker_id itself.
config: ""

# The workers share the streams. servicenow.max_connections holds for each of them.
replicas: 2

# A Secret that you make. Each file is read again when it is needed, so rotating it takes no restart.
secret:
  name: nowstream
  # Variables, each with its key in the Secret. Set one to null to leave it out.
  files:
    SERVICENOW_PASSWORD: servicenow-password
    NOWSTREAM_ADMIN_TOKEN: admin-token

# More variables, as a container lists them, such as HTTPS_PROXY.
env: []

# The volume for state_dir: about 100 bytes for each row. Without it, a new pod rebuilds its copy of the ledger from Kafka.
persistence:
  enabled: true
  size: 2Gi
  storageClass: ""

# Needs the Prometheus Operator. Without it, the pods have the prometheus.io annotations.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 1Gi}

# An account of your own, such as one with a role for AWS_MSK_IAM.
serviceAccountName: ""
# More files, such as certificates.
extraVolumes: []
extraVolumeMounts: []
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
