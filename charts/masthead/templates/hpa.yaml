{{/* Takes (list $ METRIC LABELS TARGET). The target is for one replica. */}}
{{- define "masthead.externalMetric" -}}
- type: External
  external:
    metric:
      name: {{ index . 1 }}
      selector:
        matchLabels: {{ dict "job" (printf "%s-metrics" (include "masthead.name" (first .))) | merge (index . 2) | toJson }}
    target: {type: AverageValue, averageValue: {{ last . | quote }}}
{{- end }}

{{- if eq .Values.autoscaling.mode "hpa" }}
{{- $scaling := .Values.autoscaling }}
{{- $targetUtilization := mulf $scaling.busyShare 1000 | int | printf "%dm" }}
{{- range $name, $workload := include "masthead.workloads" . | fromYaml }}
{{- if $workload.scaled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "masthead.metadata" (list $ $name) | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "masthead.name" $ }}-{{ $name }}}
  minReplicas: {{ int $workload.replicas }}
  maxReplicas: {{ int $workload.maxReplicas }}
  behavior:
    {{- include "masthead.scalingBehavior" $ | nindent 4 }}
  metrics:
    {{- if eq $scaling.hpa.metrics "cpu" }}
    {{- /* A stage works on one thread, so its CPU usage in cores approximates its utilization, regardless of its request. */}}
    - type: Resource
      resource:
        name: cpu
        target: {type: AverageValue, averageValue: {{ $targetUtilization }}}
    {{- else }}
    {{- range $workload.stages }}
    {{- include "masthead.externalMetric" (list $ "masthead_lag_segments" (dict "service" .) (int $scaling.lagPerReplica)) | nindent 4 }}
    {{- include "masthead.externalMetric" (list $ "masthead_busy_share" (dict "service" .) $targetUtilization) | nindent 4 }}
    {{- else }}
    {{- include "masthead.externalMetric" (list $ "masthead_streams" (dict "state" "playing") (int $scaling.streamsPerReplica)) | nindent 4 }}
    {{- end }}
    {{- end }}
{{- end }}
{{- end }}
{{- end }}
