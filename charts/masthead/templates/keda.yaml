{{/* Takes (list $ NAME QUERY). An empty result is an error, which leaves the replica count unchanged. */}}
{{- define "masthead.prometheusTrigger" -}}
{{- $keda := (first .).Values.autoscaling.keda -}}
- type: prometheus
  name: {{ index . 1 }}
  metadata:
    {{- $overrides := dict "serverAddress" $keda.prometheusAddress "query" (last .) "threshold" "1" "ignoreNullValues" "false" }}
    {{- merge $overrides $keda.prometheusMetadata | toYaml | nindent 4 }}
  {{- with $keda.prometheusAuthentication }}
  authenticationRef: {name: {{ quote . }}}
  {{- end }}
{{- end }}

{{- if eq .Values.autoscaling.mode "keda" }}
{{- $scaling := .Values.autoscaling }}
{{- $kafka := .Values.kafka }}
{{- $prefix := .Values.settings.cluster.prefix }}
{{- $series := include "masthead.metricLabels" . }}
{{- /* Every ingest replica counts the streams that it plays, and all those that wait. */}}
{{- $streams := printf `sum(masthead_streams{%s,state="playing"}) + max(masthead_streams{%s,state="waiting"})` $series $series }}
{{- /* Offsets are committed with checkpoints, so Kafka shows this much lag for a stream that is up to date. */}}
{{- $segmentSeconds := dig "ingest" "keyframe_interval_s" 0.2 .Values.settings | maxf 0.03 }}
{{- $uncommitted := divf (dig "worker" "checkpoint_interval_s" 2 .Values.settings) $segmentSeconds | ceil | int }}

{{- $secrets := list }}
{{- if not $kafka.servers }}
  {{- range list "username" "password" }}
    {{- $secrets = append $secrets (dict "parameter" . "name" (include "masthead.credentials" $) "key" (printf "kafka-%s" .)) }}
  {{- end }}
{{- else if $kafka.sasl.mechanism }}
  {{- range list "username" "password" }}
    {{- $secrets = append $secrets (dict "parameter" . "name" $kafka.sasl.existingSecret "key" .) }}
  {{- end }}
{{- end }}
{{- with $kafka.tls.caSecret }}
  {{- $secrets = append $secrets (dict "parameter" "ca" "name" . "key" "ca.crt") }}
{{- end }}
{{- with $kafka.tls.clientSecret }}
  {{- $secrets = append $secrets (dict "parameter" "cert" "name" . "key" "tls.crt") }}
  {{- $secrets = append $secrets (dict "parameter" "key" "name" . "key" "tls.key") }}
{{- end }}
{{- $mechanisms := dict "PLAIN" "plaintext" "SCRAM-SHA-256" "scram_sha256" "SCRAM-SHA-512" "scram_sha512" }}
{{- $sasl := get $mechanisms (ternary "PLAIN" $kafka.sasl.mechanism (empty $kafka.servers)) }}

{{- if $secrets }}
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  {{- include "masthead.metadata" (list . "kafka") | nindent 2 }}
spec:
  secretTargetRef:
    {{- toYaml $secrets | nindent 4 }}
{{- end }}

{{- range $name, $workload := include "masthead.workloads" . | fromYaml }}
{{- if $workload.scaled }}
{{- $replicaTerms := list "1" }}
{{- range $workload.stages }}
  {{- $replicaTerms = append $replicaTerms (printf "(%s_lag - %d * streams) / %d" . $uncommitted (int $scaling.lagPerReplica)) }}
  {{- $replicaTerms = append $replicaTerms (printf "%s_busy / %v" . $scaling.busyShare) }}
  {{- $replicaTerms = append $replicaTerms (printf "%s_relief" .) }}
{{- end }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "masthead.metadata" (list $ $name) | nindent 2 }}
spec:
  scaleTargetRef:
    name: {{ include "masthead.name" $ }}-{{ $name }}
  minReplicaCount: {{ int $workload.replicas }}
  maxReplicaCount: {{ int $workload.maxReplicas }}
  {{- if not $workload.replicas }}
  pollingInterval: 5
  cooldownPeriod: {{ int $scaling.scaleDownAfterSeconds }}
  {{- end }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        {{- include "masthead.scalingBehavior" $ | nindent 8 }}
    # The formula returns the desired replica count.
    scalingModifiers:
      {{- if $workload.stages }}
      formula: float(min(streams, max({{ join ", " $replicaTerms }})))
      {{- else }}
      formula: float(streams / {{ int $scaling.streamsPerReplica }})
      {{- end }}
      target: "1"
      metricType: AverageValue
  triggers:
    {{- include "masthead.prometheusTrigger" (list $ "streams" $streams) | nindent 4 }}
    {{- range $workload.stages }}
    {{- $utilization := printf `masthead_busy_share{%s,service="%s"}` $series . }}
    {{- $busy := printf `sum(%s) or vector(0)` $utilization }}
    {{- include "masthead.prometheusTrigger" (list $ (printf "%s_busy" .) $busy) | nindent 4 }}
    {{- /* The sum hides one saturated replica among idle ones. An autoscaler would ignore a rise of 10% or less. */}}
    {{- $isSaturated := printf `max(avg_over_time(%s[1m])) > bool %v` $utilization (maxf 0.9 $scaling.busyShare) }}
    {{- $relief := printf `ceil(1.15 * count(%s)) * (%s) or vector(0)` $utilization $isSaturated }}
    {{- include "masthead.prometheusTrigger" (list $ (printf "%s_relief" .) $relief) | nindent 4 }}
    - type: kafka
      name: {{ . }}_lag
      metadata:
        bootstrapServers: {{ include "masthead.kafkaServers" $ | quote }}
        topic: "{{ $prefix }}.segments.{{ . }}"
        consumerGroup: "{{ $prefix }}.{{ . }}"
        offsetResetPolicy: earliest
        # Otherwise a partition without a committed offset counts its expired records as lag.
        # A stage still scales up from zero, because the formula is at least 1 while there is a stream.
        scaleToZeroOnInvalidOffset: "true"
        lagThreshold: "{{ int $scaling.lagPerReplica }}"
        # Otherwise KEDA clips the lag before the formula sees it. maxReplicaCount enforces the partition limit.
        allowIdleConsumers: "true"
        # Kafka 4 has dropped protocol versions older than this.
        version: 2.1.0
        {{- with $sasl }}
        sasl: {{ . }}
        {{- end }}
        tls: {{ ternary "enable" "disable" $kafka.tls.enabled }}
      {{- if $secrets }}
      authenticationRef: {name: {{ include "masthead.name" $ }}-kafka}
      {{- end }}
    {{- end }}
{{- end }}
{{- end }}
{{- end }}
