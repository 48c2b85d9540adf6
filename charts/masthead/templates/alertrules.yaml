{{- if include "masthead.isMonitoringEnabled" (list . .Values.monitoring.alertRules "PrometheusRule") }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- $metadata := include "masthead.metadata" (list . "alerts") | fromYaml }}
  {{- merge $metadata (dict "labels" .Values.monitoring.labels) | toYaml | nindent 2 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | replace "RELEASE" (include "masthead.metricLabels" .) | nindent 2 }}
{{- end }}
