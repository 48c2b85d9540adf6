{{- if include "masthead.isMonitoringEnabled" (list . .Values.monitoring.serviceMonitor "ServiceMonitor") }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- $metadata := include "masthead.metadata" (list . "metrics") | fromYaml }}
  {{- merge $metadata (dict "labels" .Values.monitoring.labels) | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "masthead.selector" (list . "metrics") | nindent 6 }}
  endpoints:
    - port: metrics
      interval: 15s
      # The operator has a `service` label of its own, and would rename Masthead's to exported_service.
      honorLabels: true
{{- end }}
