{{/* Values that are valid individually but not in combination. */}}
{{- with .Values }}
{{- if and (not .kafka.servers) (or .kafka.sasl.mechanism .kafka.sasl.existingSecret .kafka.tls.enabled .kafka.adminSecret) }}
  {{- fail "kafka.sasl, kafka.tls and kafka.adminSecret apply only to external brokers. List the brokers in kafka.servers." }}
{{- end }}
{{- if ne (empty .kafka.sasl.mechanism) (empty .kafka.sasl.existingSecret) }}
  {{- fail "kafka.sasl needs both a mechanism and an existingSecret. Set both or neither." }}
{{- end }}
{{- if and .kafka.adminSecret (not .kafka.sasl.mechanism) }}
  {{- fail "kafka.adminSecret contains SASL credentials. Set kafka.sasl too." }}
{{- end }}
{{- if and (not .kafka.servers) (gt (int .settings.topics.replication_factor) 1) }}
  {{- fail "settings.topics.replication_factor is over 1, but the bundled Kafka is one broker. Set it to 1, or list external brokers in kafka.servers." }}
{{- end }}
{{- if and (not .redis.host) (or .redis.frameServers .redis.username .redis.existingSecret .redis.tls.enabled (ne (int .redis.port) 6379)) }}
  {{- fail "redis.port, frameServers, username, existingSecret and tls apply only to an external Redis. Set redis.host." }}
{{- end }}
{{- if and .redis.host .redis.bundled.frameShards }}
  {{- fail "redis.bundled.frameShards is for the bundled Redis. List external servers in redis.frameServers." }}
{{- end }}
{{- range $server := list "kafka" "redis" }}
  {{- $tls := (get $.Values $server).tls }}
  {{- if and (not $tls.enabled) (or $tls.caSecret $tls.clientSecret) }}
    {{- fail (printf "%s.tls names a Secret but is disabled. Set %s.tls.enabled, or clear its Secret names." $server $server) }}
  {{- end }}
{{- end }}
{{- if and .console.ingress.enabled (not .console.ingress.host) }}
  {{- fail "console.ingress has no host. Set console.ingress.host." }}
{{- end }}
{{- if and .models.volume (not (or (dig "detector" "model" "" .settings) (dig "encoder" "model" "" .settings))) }}
  {{- fail "models.volume would not be used. Name a directory under /models in settings.detector.model or settings.encoder.model." }}
{{- end }}
{{- if and .networkPolicy.enabled (dig "sources" "allowed_hosts" list .settings) (not .networkPolicy.sourceEgress) }}
  {{- fail "The network policy would block ingest's connections to settings.sources.allowed_hosts. Allow them in networkPolicy.sourceEgress." }}
{{- end }}
{{- /* An autoscaler ignores a metric that is within 10% of its target. */}}
{{- if and (has .autoscaling.mode (list "keda" "hpa")) (gt (mul 10 .autoscaling.streamsPerReplica) (mul 9 (dig "player" "max_streams" 16 .settings))) }}
  {{- fail "autoscaling.streamsPerReplica is over 0.9 of settings.player.max_streams, so streams would wait indefinitely. Lower it, or raise max_streams." }}
{{- end }}
{{- end }}
{{- range $name, $workload := include "masthead.workloads" . | fromYaml }}
  {{- if and $workload.stages (gt (int $workload.replicas) (int $.Values.settings.topics.partitions)) }}
    {{- fail (printf "The %s has more replicas than settings.topics.partitions, and the rest would idle. Lower services.%s.replicas." $name $name) }}
  {{- end }}
  {{- if and (eq $name "ingest") (not $.Values.redis.host) (gt (int $workload.replicas) (include "masthead.maxIngestReplicas" $ | int)) }}
    {{- fail "The bundled Redis would evict frames: it needs 1.25 x services.ingest.replicas x settings.player.max_streams x max_held_megabytes. Lower one, or raise redis.bundled.maxMemory and its memory limit." }}
  {{- end }}
  {{- $hasAutoscaler := and $workload.scaled (ne $.Values.autoscaling.mode "external") }}
  {{- if and $hasAutoscaler (gt (int $workload.replicas) (int $workload.maxReplicas)) }}
    {{- fail (printf "services.%s.replicas exceeds its maxReplicas. Raise maxReplicas." $name) }}
  {{- end }}
  {{- if and $hasAutoscaler (not $workload.replicas) (not (and $workload.stages (eq $.Values.autoscaling.mode "keda"))) }}
    {{- fail (printf "The autoscaler cannot scale the %s up from 0 replicas. Set services.%s.replicas to 1 or more." $name $name) }}
  {{- end }}
{{- end }}
