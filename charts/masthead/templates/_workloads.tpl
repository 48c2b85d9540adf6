{{/*
Masthead's Deployments, as YAML by component. Each has its values, and:
  serves  the services in its process
  stages  those of them that are Kafka consumer groups
  onGpu   whether it takes a GPU
  scaled  whether an autoscaler owns its number of replicas
*/}}
{{- define "masthead.workloads" -}}
{{- $stages := list "tiler" "encoder" "scorer" "detector" "assist" "fuser" -}}
{{- $shared := and .Values.gpu.enabled .Values.gpu.shared -}}
{{- $workloads := dict -}}
{{- range $name, $overrides := omit .Values.services (ternary "encoder" "" $shared) -}}
  {{- $onGpu := and $.Values.gpu.enabled (has $name (list "encoder" "detector")) -}}
  {{- $gpuDefaults := ternary (pick $.Values.gpu "resources") dict $onGpu -}}
  {{- $workload := mergeOverwrite (deepCopy $.Values.serviceDefaults) (deepCopy $gpuDefaults) (deepCopy $overrides) -}}
  {{- $serviceNames := ternary (list "encoder" "detector") (list $name) (and $shared (eq $name "detector")) -}}
  {{- $isStage := has $name $stages -}}
  {{- $_ := set $workload "serves" $serviceNames -}}
  {{- $_ = set $workload "stages" (ternary $serviceNames list $isStage) -}}
  {{- $_ = set $workload "onGpu" $onGpu -}}
  {{- $_ = set $workload "scaled" (and (ne $.Values.autoscaling.mode "none") (or $isStage (eq $name "ingest"))) -}}
  {{- if $isStage -}}
    {{- $_ = set $workload "maxReplicas" (min $workload.maxReplicas $.Values.settings.topics.partitions) -}}
  {{- end -}}
  {{- if and (eq $name "ingest") (not $.Values.redis.host) -}}
    {{- $_ = set $workload "maxReplicas" (min $workload.maxReplicas (include "masthead.maxIngestReplicas" $)) -}}
  {{- end -}}
  {{- $_ = set $workloads $name $workload -}}
{{- end -}}
{{- toYaml $workloads -}}
{{- end }}

{{/*
The ingest replicas whose frames the bundled Redis can hold. Beyond its memory it would evict those of recordings.
A quarter is added for the allocator's rounding and the clients' buffers.
*/}}
{{- define "masthead.maxIngestReplicas" -}}
{{- $redis := .Values.redis.bundled -}}
{{- $unit := ternary 1073741824 1048576 (hasSuffix "gb" $redis.maxMemory) -}}
{{- $bytes := mul (regexFind "[0-9]+" $redis.maxMemory | atoi) $unit (max 1 $redis.frameShards) -}}
{{- $streams := dig "player" "max_streams" 16 .Values.settings -}}
{{- $megabytes := dig "player" "max_held_megabytes" 512 .Values.settings -}}
{{- divf $bytes (mulf $streams $megabytes 1250000) | floor | int -}}
{{- end }}

{{/* Fields common to all pod specs. No pod calls the Kubernetes API. */}}
{{- define "masthead.podSpec" -}}
serviceAccountName: {{ include "masthead.name" . }}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- with .Values.imagePullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "masthead.containerSecurityContext" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{/* Takes a workload, or serviceDefaults. */}}
{{- define "masthead.scheduling" -}}
{{- range $field := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with get $ $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes (list VARIABLE SECRET KEY). */}}
{{- define "masthead.secretEnvVar" -}}
- name: {{ index . 0 }}
  valueFrom:
    secretKeyRef: {name: {{ index . 1 | quote }}, key: {{ index . 2 }}}
{{- end }}

{{/* Takes the `service` values of something that can be exposed. */}}
{{- define "masthead.serviceSpec" -}}
type: {{ .type }}
{{- if and (eq .type "LoadBalancer") .loadBalancerSourceRanges }}
loadBalancerSourceRanges: {{ toJson .loadBalancerSourceRanges }}
{{- end }}
{{- end }}

{{/* Scale up immediately, since a lagging stage sheds frames. Scale down one pod at a time, since each change rebalances. */}}
{{- define "masthead.scalingBehavior" -}}
{{- $delaySeconds := int .Values.autoscaling.scaleDownAfterSeconds -}}
scaleUp:
  stabilizationWindowSeconds: 0
  policies:
    - {type: Percent, value: 100, periodSeconds: 15}
    - {type: Pods, value: 2, periodSeconds: 15}
scaleDown:
  stabilizationWindowSeconds: {{ $delaySeconds }}
  policies:
    - {type: Pods, value: 1, periodSeconds: {{ div $delaySeconds 5 | max 1 }}}
{{- end }}
