{{/* Takes (list $ LABELS): this release's pods with those labels. */}}
{{- define "masthead.pods" -}}
podSelector: {{ dict "matchLabels" (merge (include "masthead.selector" (list (first .) "") | fromYaml) (last .)) | toJson }}
{{- end }}

{{/* Takes (list $ NAME LABELS). Policies are additive: each one below only allows more traffic. */}}
{{- define "masthead.policy" -}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "masthead.metadata" (list (first .) (index . 1)) | nindent 2 }}
spec:
  {{- include "masthead.pods" (list (first .) (last .)) | nindent 2 }}
  policyTypes: [Ingress, Egress]
{{- end }}

{{/* Takes (list $ PORT EXPOSED). */}}
{{- define "masthead.fromClients" -}}
{{- $clients := (first .).Values.networkPolicy.clients -}}
- ports: [{port: {{ index . 1 }}}]
  {{- if or $clients (not (last .)) }}
  from: {{ prepend $clients (dict "podSelector" dict) | toJson }}
  {{- end }}
{{- end }}

{{/* Takes (list $ BUNDLED_LABELS EXTERNAL_ADDRESSES BUNDLED_PORT). */}}
{{- define "masthead.toServer" -}}
{{- $root := first . }}{{ $overrides := index . 2 -}}
{{- if not $overrides }}
- ports: [{port: {{ last . }}}]
  to:
    - {{ include "masthead.pods" (list $root (index . 1)) }}
{{- else if not $root.Values.networkPolicy.serverEgress }}
{{- $ports := list }}
{{- range $overrides }}{{ $ports = append $ports (dict "port" (splitList ":" . | last | int)) }}{{ end }}
- ports: {{ uniq $ports | toJson }}
{{- end }}
{{- end }}

{{- if .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
{{- $component := "app.kubernetes.io/component" }}
{{- $services := dict "masthead/role" "service" }}
{{- $redis := dict "masthead/role" "redis" }}
{{- $kafka := dict $component "kafka" }}
{{- $ingest := dict $component "ingest" }}
{{- $relay := dict $component "relay" }}
{{- $topics := dict $component "topics" }}
{{- $externalRedis := ternary list (append .Values.redis.frameServers (toString (int .Values.redis.port))) (empty .Values.redis.host) }}
{{- $toKafka := include "masthead.toServer" (list . $kafka .Values.kafka.servers 9092) }}

{{ include "masthead.policy" (list . "default" dict) }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    # OpenShift's DNS pods listen here, and a policy sees the port after the Service has translated it.
    - ports: [{port: 5353, protocol: UDP}, {port: 5353, protocol: TCP}]

{{ include "masthead.policy" (list . "services" $services) }}
  ingress:
    {{- include "masthead.fromClients" (list . 50051 false) | nindent 4 }}
    {{- with $policy.monitoring }}
    - ports: [{port: 9464}]
      from: {{ toJson . }}
    {{- end }}
  egress:
    {{- $toKafka | indent 4 }}
    {{- include "masthead.toServer" (list . $redis $externalRedis 6379) | indent 4 }}
    {{- range $policy.serverEgress }}
    - {{ toJson . }}
    {{- end }}

{{ include "masthead.policy" (list . "topics" $topics) }}
  egress:
    {{- $toKafka | indent 4 }}
    {{- range $policy.serverEgress }}
    - {{ toJson . }}
    {{- end }}

{{ include "masthead.policy" (list . "selftest" (dict $component "selftest")) }}
  egress:
    - ports: [{port: 50051}]
      to:
        - {{ include "masthead.pods" (list . $ingest) }}

{{ include "masthead.policy" (list . "ingest" $ingest) }}
  ingress:
    {{- include "masthead.fromClients" (list . 50051 (ne .Values.grpc.service.type "ClusterIP")) | nindent 4 }}
  {{- if or .Values.relay.enabled $policy.sourceEgress }}
  egress:
    {{- if .Values.relay.enabled }}
    - ports: [{port: 8554}]
      to:
        - {{ include "masthead.pods" (list . $relay) }}
    {{- end }}
    {{- range $policy.sourceEgress }}
    - {{ toJson . }}
    {{- end }}
  {{- end }}

{{ include "masthead.policy" (list . "gateway" (dict $component "gateway")) }}
  ingress:
    {{- include "masthead.fromClients" (list . 8080 (or .Values.console.ingress.enabled (ne .Values.console.service.type "ClusterIP"))) | nindent 4 }}
  {{- with dig "cot" "destination" "" .Values.settings }}
  egress:
    - ports: [{port: {{ splitList ":" . | last | int }}, protocol: {{ ternary "UDP" "TCP" (hasPrefix "udp:" .) }}}]
      {{- with $policy.cotPeers }}
      to: {{ toJson . }}
      {{- end }}
  {{- end }}

{{- if not .Values.kafka.servers }}
{{ include "masthead.policy" (list . "kafka" $kafka) }}
  ingress:
    - ports: [{port: 9092}]
      from:
        - {{ include "masthead.pods" (list . $services) }}
        - {{ include "masthead.pods" (list . $topics) }}
        {{- if eq .Values.autoscaling.mode "keda" }}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ quote $policy.kedaNamespace }}}
        {{- end }}
        {{- range $policy.kafkaClients }}
        - {{ toJson . }}
        {{- end }}
{{- end }}

{{- if not .Values.redis.host }}
{{ include "masthead.policy" (list . "redis" $redis) }}
  ingress:
    - ports: [{port: 6379}]
      from:
        - {{ include "masthead.pods" (list . $services) }}
{{- end }}

{{- if .Values.relay.enabled }}
{{ include "masthead.policy" (list . "relay" $relay) }}
  ingress:
    - ports: [{port: 1935}]
    - ports: [{port: 8554}]
      from:
        - {{ include "masthead.pods" (list . $ingest) }}
{{- end }}
{{- end }}
