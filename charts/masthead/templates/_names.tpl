{{/* Short enough for the longest suffix, and for the prefix that KEDA gives its autoscalers. */}}
{{- define "masthead.name" -}}
{{- $default := ternary .Release.Name (printf "%s-masthead" .Release.Name) (contains "masthead" .Release.Name) -}}
{{- .Values.fullnameOverride | default $default | replace "." "-" | trunc 40 | trimSuffix "-" -}}
{{- end }}

{{/* Takes (list $ COMPONENT), as do the next three. The name resolves from any namespace, KEDA's included. */}}
{{- define "masthead.host" -}}
{{- include "masthead.name" (first .) }}-{{ last . }}.{{ (first .).Release.Namespace }}.svc
{{- end }}

{{/* An empty component selects the whole release. */}}
{{- define "masthead.selector" -}}
app.kubernetes.io/name: masthead
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
{{- with last . }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end }}

{{- define "masthead.labels" -}}
{{- $root := first . -}}
{{ include "masthead.selector" . }}
app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ $root.Release.Service }}
helm.sh/chart: {{ printf "%s-%s" $root.Chart.Name $root.Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "masthead.metadata" -}}
name: {{ include "masthead.name" (first .) }}{{ with last . }}-{{ . }}{{ end }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "masthead.labels" . | nindent 2 }}
{{- end }}

{{- define "masthead.credentials" -}}
{{- .Values.credentials.existingSecret | default (printf "%s-credentials" (include "masthead.name" .)) -}}
{{- end }}

{{- define "masthead.image" -}}
{{- $resolution := "Run `make release REGISTRY=...` and install the chart that it packages, or set image.repository." -}}
{{- required (print "image.repository is not set, and no image is published. " $resolution) .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion -}}
{{- end }}

{{- define "masthead.gpuImage" -}}
{{- if and (contains "@" .Values.image.tag) (not (contains "@" .Values.gpu.image.tag)) -}}
  {{- fail "image.tag pins a digest, but the GPU image has a different one. Set gpu.image.tag to TAG@sha256:DIGEST." -}}
{{- end -}}
{{- $defaultTag := .Values.image.tag | default .Chart.AppVersion | printf "%s-gpu" -}}
{{- .Values.gpu.image.repository | default .Values.image.repository }}:{{ .Values.gpu.image.tag | default $defaultTag -}}
{{- end }}

{{- define "masthead.kafkaServers" -}}
{{- join "," .Values.kafka.servers | default (printf "%s:9092" (include "masthead.host" (list . "kafka"))) -}}
{{- end }}

{{/* The bundled Redis servers' components, with spaces between. The first holds leases and progress. */}}
{{- define "masthead.redisComponents" -}}
redis{{ range until (int .Values.redis.bundled.frameShards) }} redis-frames-{{ . }}{{ end }}
{{- end }}

{{/* The labels of this release's series in Prometheus. */}}
{{- define "masthead.metricLabels" -}}
namespace="{{ .Release.Namespace }}",job="{{ include "masthead.name" . }}-metrics"
{{- end }}

{{/* Takes (list $ VALUE KIND). Not empty if that object of the Prometheus Operator is enabled. */}}
{{- define "masthead.isMonitoringEnabled" -}}
{{- $root := first . }}{{ $requested := toString (index . 1) -}}
{{- $installed := $root.Capabilities.APIVersions.Has (printf "monitoring.coreos.com/v1/%s" (last .)) -}}
{{- if or (eq $requested "true") (and (eq $requested "auto") $installed) }}yes{{ end -}}
{{- end }}
