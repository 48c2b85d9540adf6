{{- range $component, $workload := include "masthead.workloads" . | fromYaml }}
{{- range $name := $workload.serves }}
{{- $exposure := get (dict "ingest" $.Values.grpc.service "gateway" $.Values.console.service) $name | default (dict "type" "ClusterIP") }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "masthead.metadata" (list $ $name) | nindent 2 }}
  {{- with $exposure.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  {{- include "masthead.serviceSpec" $exposure | nindent 2 }}
  selector:
    {{- include "masthead.selector" (list $ $component) | nindent 4 }}
  ports:
    {{- if eq $name "gateway" }}
    - {name: http, port: 8080, targetPort: http}
    {{- else }}
    - {name: grpc, port: 50051, targetPort: grpc}
    {{- end }}
{{- end }}
{{- end }}
---
# Lists each replica once for Prometheus, and keeps the metrics off any load balancer.
apiVersion: v1
kind: Service
metadata:
  {{- include "masthead.metadata" (list . "metrics") | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "masthead.selector" (list . "") | nindent 4 }}
    masthead/role: service
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
