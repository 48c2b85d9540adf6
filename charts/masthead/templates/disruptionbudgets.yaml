{{- if .Values.disruptionBudgets }}
{{- range $name, $_ := include "masthead.workloads" . | fromYaml }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "masthead.metadata" (list $ $name) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "masthead.selector" (list $ $name) | nindent 6 }}
{{- end }}
{{- end }}
