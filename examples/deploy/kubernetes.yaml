# Two workers that share the streams. Set the image and the configuration, then:
#
#   kubectl create secret generic nowstream \
#     --from-file=servicenow-password --from-literal=admin-token="$(openssl rand -hex 32)"
#   kubectl apply -f kubernetes.yaml
#   kubectl port-forward service/nowstream 8083
#
# After a change to the ConfigMap: kubectl rollout restart statefulset/nowstream
apiVersion: v1
kind: ConfigMap
metadata:
  name: nowstream
data:
  nowstream.yaml: |
    listen: 0.0.0.0:8083
    state_dir: /var/lib/nowstream/state
    servicenow:
      url: https://acme.service-now.com
      username: kafka
      max_connections: 2 # per worker, so 4 in all
    kafka:
      brokers: ["kafka:9092"]
    streams:
      - table: incident
      - table: sys_user
---
# Any worker answers for all streams. Reads need no token, so keep this inside the cluster.
apiVersion: v1
kind: Service
metadata:
  name: nowstream
spec:
  selector: {app.kubernetes.io/name: nowstream}
  ports:
    - {name: http, port: 8083, targetPort: http}
---
# Reaches one worker, as nowstream-0.nowstream-workers, for the execution details of its streams.
apiVersion: v1
kind: Service
metadata:
  name: nowstream-workers
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: nowstream}
  ports:
    - {name: http, port: 8083, targetPort: http}
---
# A StatefulSet for its stable names: a worker that returns under its id resumes at once.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: nowstream
spec:
  serviceName: nowstream-workers
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: nowstream}
  template:
    metadata:
      labels: {app.kubernetes.io/name: nowstream}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8083"
    spec:
      automountServiceAccountToken: false
      # Service links would set variables that start with NOWSTREAM_ and KAFKA_.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: nowstream}
      containers:
        - name: nowstream
          image: registry.example.com/nowstream:latest # built from the Dockerfile
          args: [run, --config, /etc/nowstream/nowstream.yaml]
          env:
            - name: NOWSTREAM_WORKER_ID
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            # A secret's file is read again when it is needed, so rotating it takes no restart.
            - {name: SERVICENOW_PASSWORD_FILE, value: /etc/nowstream-secrets/servicenow-password}
            - {name: NOWSTREAM_ADMIN_TOKEN_FILE, value: /etc/nowstream-secrets/admin-token}
          ports:
            - {name: http, containerPort: 8083}
          # /health also asks Kafka. Liveness does not, since no restart mends a broker.
          startupProbe:
            httpGet: {path: /, port: http}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/nowstream, readOnly: true}
            - {name: secrets, mountPath: /etc/nowstream-secrets, readOnly: true}
            - {name: state, mountPath: /var/lib/nowstream}
      volumes:
        # The copy of the ledger, which a new pod rebuilds from Kafka. A volumeClaimTemplate of this name spares it that.
        - name: state
          emptyDir: {}
        - name: config
          configMap: {name: nowstream}
        - name: secrets
          secret: {secretName: nowstream, defaultMode: 0440}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nowstream
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: nowstream}
