# A StatefulSet for its stable names: a worker that returns under its id resumes at once.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "nowstream.name" . }}
  labels: {{- include "nowstream.labels" . | nindent 4 }}
spec:
  serviceName: {{ include "nowstream.name" . }}-workers
  replicas: {{ .Values.replicas }}
  podManagementPolicy: Parallel
  # A worker is ready as soon as it serves, before it has checked its settings. This keeps a bad change from reaching the next one.
  minReadySeconds: 30
  selector:
    matchLabels: {{- include "nowstream.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "nowstream.labels" . | nindent 8 }}
      annotations:
        # Other settings make another pod template, so Kubernetes restarts the workers.
        checksum/config: {{ sha256sum .Values.config | quote }}
        {{- if not .Values.serviceMonitor.enabled }}
        prometheus.io/scrape: "true"
        prometheus.io/port: "8083"
        {{- end }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- with .Values.serviceAccountName }}
      serviceAccountName: {{ quote . }}
      {{- end }}
      automountServiceAccountToken: false
      # Service links would set variables that start with NOWSTREAM_ and KAFKA_.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "nowstream.selector" . | nindent 14 }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: nowstream
          image: {{ required "image is not set; add --set image=REPOSITORY:TAG" .Values.image | quote }}
          args: [run, --config, /etc/nowstream/nowstream.yaml]
          env:
            - name: NOWSTREAM_WORKER_ID
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - {name: NOWSTREAM_LISTEN, value: ":8083"}
            - {name: NOWSTREAM_STATE_DIR, value: /var/lib/nowstream/state}
            {{- range $variable, $key := .Values.secret.files }}
            {{- if $key }}
            - name: {{ printf "%s_FILE" (trimSuffix "_FILE" $variable) | quote }}
              value: {{ printf "/etc/nowstream-secrets/%s" $key | quote }}
            {{- end }}
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8083}
          # No probe asks /health, which fails while Kafka is down: that would take the status page out of the Service.
          startupProbe:
            httpGet: {path: /, port: http}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /, port: http}
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/nowstream, readOnly: true}
            - {name: secrets, mountPath: /etc/nowstream-secrets, readOnly: true}
            - {name: state, mountPath: /var/lib/nowstream}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ include "nowstream.name" . }}
        - name: secrets
          secret:
            secretName: {{ .Values.secret.name | quote }}
            defaultMode: 0440
        {{- if not .Values.persistence.enabled }}
        - name: state
          emptyDir: {}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  {{- if .Values.persistence.enabled }}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.persistence.size | quote }}
  {{- end }}
