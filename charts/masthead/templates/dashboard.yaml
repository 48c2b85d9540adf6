{{- if .Values.monitoring.dashboard }}
{{- $release := printf "%s/%s" .Release.Namespace .Release.Name }}
{{- $series := include "masthead.metricLabels" . | replace `"` `\"` }}
{{- $dashboard := .Files.Get "files/dashboard.yaml" | fromYaml }}
{{- $_ := set $dashboard "title" (printf "Masthead: %s" $release) }}
{{- $_ = set $dashboard "uid" (printf "masthead-%s" (sha256sum $release | trunc 12)) }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- $metadata := include "masthead.metadata" (list . "dashboard") | fromYaml }}
  {{- merge $metadata (dict "labels" .Values.monitoring.dashboardLabels) | toYaml | nindent 2 }}
data:
  {{ $dashboard.uid }}.json: |
    {{- toPrettyJson $dashboard | replace "RELEASE" $series | nindent 4 }}
{{- end }}
