{{- $credentials := include "masthead.credentials" . }}
{{- range $name, $workload := include "masthead.workloads" . | fromYaml }}
{{- $isGateway := eq $name "gateway" }}
{{- $hasModels := and $.Values.models.volume (has $name (list "encoder" "scorer" "detector")) }}
{{- $probe := ternary "httpGet: {path: /healthz, port: http}" "grpc: {port: 50050}" $isGateway }}
{{- if $workload.onGpu }}
  {{- $_ := set $workload "nodeSelector" (merge $workload.nodeSelector $.Values.gpu.nodeSelector) }}
  {{- $_ = set $workload "tolerations" (concat $workload.tolerations $.Values.gpu.tolerations) }}
  {{- $_ = merge $workload.resources (dict "limits" (dict $.Values.gpu.resource 1)) }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "masthead.metadata" (list $ $name) | nindent 2 }}
  annotations:
    masthead/services: {{ join " " $workload.serves }}
    masthead/autoscaler: {{ ternary $.Values.autoscaling.mode "none" $workload.scaled }}
spec:
  {{- if not $workload.scaled }}
  replicas: {{ int $workload.replicas }}
  {{- end }}
  strategy:
    {{- /* A replacement that waited for a free GPU could wait indefinitely. */}}
    rollingUpdate: {maxSurge: {{ ternary 0 1 $workload.onGpu }}, maxUnavailable: {{ ternary 1 0 $workload.onGpu }}}
  selector:
    matchLabels:
      {{- include "masthead.selector" (list $ $name) | nindent 6 }}
  template:
    metadata:
      labels:
        {{- $labels := include "masthead.selector" (list $ $name) | fromYaml }}
        {{- merge $labels (dict "masthead/role" "service") $workload.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- $checksum := dict "checksum/settings" (include "masthead.settings" $ | sha256sum) }}
        {{- merge $checksum $workload.podAnnotations | toYaml | nindent 8 }}
    spec:
      {{- include "masthead.podSpec" $ | nindent 6 }}
      {{- include "masthead.scheduling" $workload | indent 6 }}
      {{- if and $workload.onGpu $.Values.gpu.runtimeClassName }}
      runtimeClassName: {{ quote $.Values.gpu.runtimeClassName }}
      {{- end }}
      terminationGracePeriodSeconds: {{ ceil $.Values.settings.cluster.shutdown_grace_s | add 10 }}
      {{- with $workload.spreadOver }}
      topologySpreadConstraints:
        {{- range . }}
        - topologyKey: {{ quote . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "masthead.selector" (list $ $name) | nindent 14 }}
        {{- end }}
      {{- end }}
      containers:
        - name: {{ $name }}
          image: {{ include (ternary "masthead.gpuImage" "masthead.image" $workload.onGpu) $ | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          command: [masthead]
          args: [serve, {{ join ", " $workload.serves }}, --config, /etc/masthead/masthead.toml, --device, {{ ternary "cuda" "cpu" $workload.onGpu }}]
          env:
            {{- include "masthead.kafkaCredentialsEnv" (list $ $.Values.kafka.sasl.existingSecret) | indent 12 }}
            {{- if not $.Values.redis.host }}
            {{- include "masthead.secretEnvVar" (list "MASTHEAD_REDIS__PASSWORD" $credentials "redis-password") | nindent 12 }}
            {{- else if $.Values.redis.existingSecret }}
            {{- include "masthead.secretEnvVar" (list "MASTHEAD_REDIS__PASSWORD" $.Values.redis.existingSecret "password") | nindent 12 }}
            {{- end }}
            {{- if not $isGateway }}
            {{- include "masthead.secretEnvVar" (list "MASTHEAD_GRPC__TOKEN" $credentials "grpc-token") | nindent 12 }}
            {{- include "masthead.secretEnvVar" (list "READ_ONLY_TOKEN" $credentials "grpc-read-only-token") | nindent 12 }}
            - {name: MASTHEAD_GRPC__READ_ONLY_TOKENS, value: '["$(READ_ONLY_TOKEN)"]'}
            {{- else if $.Values.console.existingSecret }}
            {{- range list "operator-tokens" "viewer-tokens" "proxy-secret" }}
            - name: MASTHEAD_GATEWAY__{{ snakecase . | upper }}
              valueFrom:
                secretKeyRef: {name: {{ quote $.Values.console.existingSecret }}, key: {{ . }}, optional: true}
            {{- end }}
            {{- else }}
            {{- range list "OPERATOR" "VIEWER" }}
            {{- include "masthead.secretEnvVar" (list (printf "%s_TOKEN" .) $credentials (printf "%s-token" (lower .))) | nindent 12 }}
            - {name: MASTHEAD_GATEWAY__{{ . }}_TOKENS, value: '["$({{ . }}_TOKEN)"]'}
            {{- end }}
            {{- end }}
            {{- if eq $name "ingest" }}
            {{- include "masthead.secretEnvVar" (list "MASTHEAD_CLUSTER__ENCRYPTION_KEY" $credentials "encryption-key") | nindent 12 }}
            {{- /* So that `kubectl exec` can run `masthead streams` here. */}}
            {{- include "masthead.secretEnvVar" (list "MASTHEAD_CLIENT__TOKEN" $credentials "grpc-token") | nindent 12 }}
            {{- end }}
            {{- with $workload.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            {{- if $isGateway }}
            - {name: http, containerPort: 8080}
            {{- else }}
            - {name: grpc, containerPort: 50051}
            - {name: health, containerPort: 50050}
            {{- end }}
            - {name: metrics, containerPort: 9464}
          startupProbe:
            {{ $probe }}
            periodSeconds: 2
            timeoutSeconds: 2
            {{- /* Longer than cluster.connect_timeout_s, so that a service exits by itself and logs the cause. */}}
            failureThreshold: {{ ceil $.Values.settings.cluster.connect_timeout_s | add 60 }}
          readinessProbe:
            {{ $probe | replace "healthz" "readyz" }}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            {{ $probe }}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          {{- if not $workload.stages }}
          lifecycle:
            {{- /* Waits until the Service has stopped routing new connections to the pod. */}}
            preStop:
              sleep: {seconds: 3}
          {{- end }}
          resources:
            {{- toYaml $workload.resources | nindent 12 }}
          {{- include "masthead.containerSecurityContext" $ | nindent 10 }}
          volumeMounts:
            {{- include "masthead.settingsMounts" $ | nindent 12 }}
            - {name: scratch, mountPath: /tmp}
            {{- if $hasModels }}
            - {name: models, mountPath: /models, readOnly: true}
            {{- end }}
            {{- with $workload.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        {{- include "masthead.settingsVolumes" (concat (list $ "kafka" "redis") (ternary list (list "grpc") $isGateway)) | nindent 8 }}
        - name: scratch
          emptyDir: {sizeLimit: {{ $workload.scratchSize }}}
        {{- if $hasModels }}
        - name: models
          {{- toYaml $.Values.models.volume | nindent 10 }}
        {{- end }}
        {{- with $workload.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
