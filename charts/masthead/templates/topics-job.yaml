{{- define "masthead.topicsJob" -}}
backoffLimit: 4
template:
  metadata:
    labels:
      {{- merge (include "masthead.selector" (list . "topics") | fromYaml) .Values.serviceDefaults.podLabels | toYaml | nindent 6 }}
    annotations:
      {{- $checksum := dict "checksum/settings" (include "masthead.settings" . | sha256sum) }}
      {{- merge $checksum .Values.serviceDefaults.podAnnotations | toYaml | nindent 6 }}
  spec:
    {{- include "masthead.podSpec" . | nindent 4 }}
    {{- include "masthead.scheduling" .Values.serviceDefaults | indent 4 }}
    restartPolicy: Never
    containers:
      - name: topics
        image: {{ include "masthead.image" . | quote }}
        imagePullPolicy: {{ .Values.image.pullPolicy }}
        command: [masthead]
        args: [topics, --config, /etc/masthead/masthead.toml]
        env:
          {{- include "masthead.kafkaCredentialsEnv" (list . (.Values.kafka.adminSecret | default .Values.kafka.sasl.existingSecret)) | indent 10 }}
        resources:
          requests: {cpu: 50m, memory: 128Mi}
          limits: {memory: 512Mi}
        {{- include "masthead.containerSecurityContext" . | nindent 8 }}
        volumeMounts:
          {{- include "masthead.settingsMounts" . | nindent 10 }}
    volumes:
      {{- include "masthead.settingsVolumes" (list . "kafka") | nindent 6 }}
{{- end }}

{{- /*
Not a hook: before the install the bundled broker does not exist, and under --wait a hook after it would wait for
services that wait for their topics. A Job is immutable, so its name changes with its content.
*/}}
{{- $spec := include "masthead.topicsJob" . }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "masthead.name" . }}-topics-{{ sha256sum $spec | trunc 8 }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "masthead.labels" (list . "topics") | nindent 4 }}
spec:
  {{- $spec | nindent 2 }}
