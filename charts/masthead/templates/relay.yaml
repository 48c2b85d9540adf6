{{- define "masthead.relayConfig" -}}
api: false
metrics: false
pprof: false
playback: false
hls: false
webrtc: false
srt: false
rtspTransports: [tcp]
rtspAddress: 0.0.0.0:8554
rtmpAddress: 0.0.0.0:1935
# The passwords come from the environment.
authInternalUsers:
  - user: drone
    permissions: [{action: publish}]
  - user: ingest
    permissions: [{action: read}]
paths:
  all_others: {}
{{- end }}

{{- if .Values.relay.enabled }}
{{- $credentials := include "masthead.credentials" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "masthead.metadata" (list . "relay") | nindent 2 }}
data:
  mediamtx.yml: |
    {{- include "masthead.relayConfig" . | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "masthead.metadata" (list . "relay") | nindent 2 }}
spec:
  selector:
    {{- include "masthead.selector" (list . "relay") | nindent 4 }}
  ports:
    - {name: rtsp, port: 8554, targetPort: rtsp}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "masthead.metadata" (list . "publish") | nindent 2 }}
  {{- with .Values.relay.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  {{- include "masthead.serviceSpec" .Values.relay.service | nindent 2 }}
  selector:
    {{- include "masthead.selector" (list . "relay") | nindent 4 }}
  ports:
    - {name: rtmp, port: 1935, targetPort: rtmp}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "masthead.metadata" (list . "relay") | nindent 2 }}
spec:
  replicas: 1
  # The publisher and the reader of a stream must connect to the same pod.
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "masthead.selector" (list . "relay") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "masthead.selector" (list . "relay") | nindent 8 }}
      annotations:
        checksum/config: {{ include "masthead.relayConfig" . | sha256sum | quote }}
    spec:
      {{- include "masthead.podSpec" . | nindent 6 }}
      {{- include "masthead.scheduling" .Values.serviceDefaults | indent 6 }}
      containers:
        - name: relay
          image: "{{ .Values.relay.image.repository }}:{{ .Values.relay.image.tag }}"
          command: [/mediamtx]
          args: [/etc/relay/mediamtx.yml]
          env:
            {{- include "masthead.secretEnvVar" (list "MTX_AUTHINTERNALUSERS_0_PASS" $credentials "publish-password") | nindent 12 }}
            {{- include "masthead.secretEnvVar" (list "MTX_AUTHINTERNALUSERS_1_PASS" $credentials "read-password") | nindent 12 }}
          ports:
            - {name: rtsp, containerPort: 8554}
            - {name: rtmp, containerPort: 1935}
          readinessProbe:
            tcpSocket: {port: rtmp}
          resources:
            {{- toYaml .Values.relay.resources | nindent 12 }}
          {{- include "masthead.containerSecurityContext" . | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/relay, readOnly: true}
      volumes:
        - name: config
          configMap: {name: {{ include "masthead.name" . }}-relay}
{{- end }}
