{{/* The name is also Prometheus's job, which the alert rules expect to begin with "nowstream". */}}
{{- define "nowstream.name" -}}
{{- ternary .Release.Name (printf "nowstream-%s" .Release.Name) (hasPrefix "nowstream" .Release.Name) | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{- define "nowstream.selector" -}}
app.kubernetes.io/name: nowstream
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "nowstream.labels" -}}
{{ include "nowstream.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}
