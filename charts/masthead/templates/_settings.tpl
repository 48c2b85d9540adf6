{{/* The settings file of every service. No secret is in it: those come from the environment. */}}
{{- define "masthead.settings" -}}
{{- $kafka := dict "servers" (include "masthead.kafkaServers" .) -}}
{{- $redis := dict "host" .Values.redis.host "port" (int .Values.redis.port) -}}
{{- $shards := .Values.redis.frameServers -}}
{{- if not .Values.redis.host -}}
  {{- $_ := set $redis "host" (include "masthead.host" (list . "redis")) -}}
  {{- range include "masthead.redisComponents" . | splitList " " | rest -}}
    {{- $shards = append $shards (printf "%s:6379" (include "masthead.host" (list $ .))) -}}
  {{- end -}}
{{- end -}}
{{- with $shards }}{{ $_ := set $redis "frame_servers" (join "," .) }}{{ end -}}
{{- with .Values.redis.username }}{{ $_ := set $redis "username" . }}{{ end -}}
{{- with ternary "PLAIN" .Values.kafka.sasl.mechanism (empty .Values.kafka.servers) -}}
  {{- $_ := set $kafka "sasl_mechanism" . -}}
{{- end -}}
{{- $overrides := dict "kafka" $kafka "redis" $redis -}}
{{- range $server, $section := $overrides -}}
  {{- $tls := (get $.Values $server).tls -}}
  {{- $_ := set $section "tls" $tls.enabled -}}
  {{- if $tls.caSecret }}{{ $_ = set $section "tls_ca_file" (printf "/etc/masthead-tls/%s-ca.crt" $server) }}{{ end -}}
  {{- if $tls.clientSecret -}}
    {{- $_ = set $section "tls_certificate_file" (printf "/etc/masthead-tls/%s.crt" $server) -}}
    {{- $_ = set $section "tls_key_file" (printf "/etc/masthead-tls/%s.key" $server) -}}
  {{- end -}}
{{- end -}}

{{- $grpc := dict "host" "0.0.0.0" "port" 50051 "health_port" 50050 -}}
{{- if .Values.grpc.tls.existingSecret -}}
  {{- $_ := set $grpc "tls_certificate_file" "/etc/masthead-tls/grpc.crt" -}}
  {{- $_ = set $grpc "tls_key_file" "/etc/masthead-tls/grpc.key" -}}
{{- end -}}
{{- $_ := set $overrides "grpc" $grpc -}}
{{- $_ = set $overrides "gateway" (dict "host" "0.0.0.0" "port" 8080) -}}
{{- $_ = set $overrides "cluster" (dict "metrics_host" "0.0.0.0" "metrics_port" 9464 "metrics_allow_unauthenticated" true) -}}
{{- $_ = set $overrides "topics" (dict "create" (empty .Values.kafka.adminSecret)) -}}
{{- if not .Values.kafka.servers }}{{ $_ = set $overrides.topics "reader_username" "reader" }}{{ end -}}
{{- if .Values.relay.enabled -}}
  {{- $configured := .Values.settings.sources | default dict -}}
  {{- $relay := printf "%s:8554" (include "masthead.host" (list . "relay")) -}}
  {{- $hosts := append ($configured.allowed_hosts | default list) $relay -}}
  {{- $schemes := append ($configured.allowed_url_schemes | default list) "rtsp" | uniq -}}
  {{- $_ = set $overrides "sources" (dict "allowed_hosts" $hosts "allowed_url_schemes" $schemes) -}}
{{- end -}}
{{- mergeOverwrite (deepCopy .Values.settings) $overrides | toToml -}}
{{- end }}

{{/* Takes (list $ SECRET): the Secret with the credentials for an external Kafka. */}}
{{- define "masthead.kafkaCredentialsEnv" -}}
{{- $root := first . -}}
{{- if not $root.Values.kafka.servers }}
- {name: MASTHEAD_KAFKA__USERNAME, value: masthead}
{{ include "masthead.secretEnvVar" (list "MASTHEAD_KAFKA__PASSWORD" (include "masthead.credentials" $root) "kafka-password") }}
{{- else if $root.Values.kafka.sasl.mechanism }}
{{ include "masthead.secretEnvVar" (list "MASTHEAD_KAFKA__USERNAME" (last .) "username") }}
{{ include "masthead.secretEnvVar" (list "MASTHEAD_KAFKA__PASSWORD" (last .) "password") }}
{{- end }}
{{- end }}

{{/* Takes (list $ PEER...), of kafka, redis and grpc: a pod gets only the keys that it uses. */}}
{{- define "masthead.settingsVolumes" -}}
{{- $root := first . -}}
- name: settings
  configMap: {name: {{ include "masthead.name" $root }}-settings}
- name: tls
  projected:
    defaultMode: 0440
    sources:
      {{- range $peer := rest . }}
      {{- $tls := (get $root.Values $peer).tls }}
      {{- with $tls.caSecret }}
      - secret:
          name: {{ quote . }}
          items: [{key: ca.crt, path: {{ $peer }}-ca.crt}]
      {{- end }}
      {{- with $tls.clientSecret | default $tls.existingSecret }}
      - secret:
          name: {{ quote . }}
          items: [{key: tls.crt, path: {{ $peer }}.crt}, {key: tls.key, path: {{ $peer }}.key}]
      {{- end }}
      {{- end }}
{{- end }}

{{- define "masthead.settingsMounts" -}}
- {name: settings, mountPath: /etc/masthead, readOnly: true}
- {name: tls, mountPath: /etc/masthead-tls, readOnly: true}
{{- end }}
