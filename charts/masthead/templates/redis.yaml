{{- if not .Values.redis.host }}
{{- $bundled := .Values.redis.bundled }}
{{- range $name := include "masthead.redisComponents" . | splitList " " }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "masthead.metadata" (list $ $name) | nindent 2 }}
spec:
  selector:
    {{- include "masthead.selector" (list $ $name) | nindent 4 }}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "masthead.metadata" (list $ $name) | nindent 2 }}
spec:
  replicas: 1
  # Two servers behind one name would each hold half of every stream.
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "masthead.selector" (list $ $name) | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "masthead.selector" (list $ $name) | nindent 8 }}
        masthead/role: redis
    spec:
      {{- include "masthead.podSpec" $ | nindent 6 }}
      {{- include "masthead.scheduling" $.Values.serviceDefaults | indent 6 }}
      containers:
        - name: redis
          image: "{{ $bundled.image.repository }}:{{ $bundled.image.tag }}"
          command: [redis-server]
          args: [
            --bind, 0.0.0.0, --port, "6379", --requirepass, $(REDIS_PASSWORD), --save, "",
            --maxmemory, {{ quote $bundled.maxMemory }}, --maxmemory-policy, volatile-lru]
          env:
            {{- include "masthead.secretEnvVar" (list "REDIS_PASSWORD" (include "masthead.credentials" $) "redis-password") | nindent 12 }}
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: redis}
            periodSeconds: 2
          resources:
            {{- toYaml $bundled.resources | nindent 12 }}
          {{- include "masthead.containerSecurityContext" $ | nindent 10 }}
{{- end }}
{{- end }}
