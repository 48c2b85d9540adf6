{{- define "masthead.kafkaProperties" -}}
process.roles=broker,controller
node.id=1
log.dirs=/var/lib/kafka/data/log
# Only CLIENT leaves the pod, so the broker starts before its Service has an endpoint.
listeners=CLIENT://0.0.0.0:9092,CONTROLLER://localhost:9093,SELF://localhost:9094
advertised.listeners=CLIENT://{{ include "masthead.kafkaServers" . }},SELF://localhost:9094
listener.security.protocol.map=CLIENT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT,SELF:PLAINTEXT
controller.listener.names=CONTROLLER
controller.quorum.voters=1@localhost:9093
inter.broker.listener.name=SELF
config.providers=env
config.providers.env.class=org.apache.kafka.common.config.provider.EnvVarConfigProvider
listener.name.client.sasl.enabled.mechanisms=PLAIN
listener.name.client.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_masthead="${env:KAFKA_PASSWORD}" user_reader="${env:KAFKA_READER_PASSWORD}";
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
# ANONYMOUS is the broker itself, on the two listeners that do not leave the pod.
super.users=User:masthead;User:ANONYMOUS
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
log.cleaner.dedupe.buffer.size=16777216
# Disk is freed a whole file at a time.
log.segment.bytes=67108864
{{- end }}

{{- /*
The image's own entrypoint rewrites /opt/kafka/config and logs beside it, which a read-only root forbids. So Java
is started directly, on the image's jars.
*/}}
{{- define "masthead.kafkaContainer" -}}
{{- $bundled := .Values.kafka.bundled -}}
image: "{{ $bundled.image.repository }}:{{ $bundled.image.tag }}"
command: [java, -Xmx512m, -XX:+ExitOnOutOfMemoryError, -Dlog4j2.level=WARN, -cp, /opt/kafka/libs/*]
env:
  {{- include "masthead.secretEnvVar" (list "KAFKA_PASSWORD" (include "masthead.credentials" .) "kafka-password") | nindent 2 }}
  {{- include "masthead.secretEnvVar" (list "KAFKA_READER_PASSWORD" (include "masthead.credentials" .) "kafka-reader-password") | nindent 2 }}
resources:
  {{- toYaml $bundled.resources | nindent 2 }}
{{ include "masthead.containerSecurityContext" . }}
volumeMounts:
  - {name: properties, mountPath: /etc/kafka-properties, readOnly: true}
  - {name: data, mountPath: /var/lib/kafka/data}
  - {name: scratch, mountPath: /tmp}
{{- end }}

{{- if not .Values.kafka.servers }}
{{- $bundled := .Values.kafka.bundled }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "masthead.metadata" (list . "kafka") | nindent 2 }}
data:
  server.properties: |
    {{- include "masthead.kafkaProperties" . | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "masthead.metadata" (list . "kafka") | nindent 2 }}
spec:
  selector:
    {{- include "masthead.selector" (list . "kafka") | nindent 4 }}
  ports:
    - {name: kafka, port: 9092, targetPort: kafka}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "masthead.metadata" (list . "kafka") | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ include "masthead.name" . }}-kafka
  selector:
    matchLabels:
      {{- include "masthead.selector" (list . "kafka") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "masthead.selector" (list . "kafka") | nindent 8 }}
      annotations:
        checksum/properties: {{ include "masthead.kafkaProperties" . | sha256sum | quote }}
    spec:
      {{- include "masthead.podSpec" . | nindent 6 }}
      {{- include "masthead.scheduling" .Values.serviceDefaults | indent 6 }}
      initContainers:
        - name: format
          {{- include "masthead.kafkaContainer" . | nindent 10 }}
          args:
            - kafka.tools.StorageTool
            - format
            - --ignore-formatted
            - --cluster-id=bWFzdGhlYWQtYnVuZGxlZA
            - --config=/etc/kafka-properties/server.properties
      containers:
        - name: kafka
          {{- include "masthead.kafkaContainer" . | nindent 10 }}
          args: [kafka.Kafka, /etc/kafka-properties/server.properties]
          ports:
            - {name: kafka, containerPort: 9092}
          readinessProbe:
            tcpSocket: {port: kafka}
            periodSeconds: 3
      volumes:
        - name: properties
          configMap: {name: {{ include "masthead.name" . }}-kafka}
        - name: scratch
          emptyDir: {sizeLimit: 64Mi}
        {{- if not $bundled.persistence }}
        - name: data
          emptyDir: {sizeLimit: {{ $bundled.storageSize }}}
        {{- end }}
  {{- if $bundled.persistence }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $bundled.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ $bundled.storageSize }}}
  {{- end }}
{{- end }}
