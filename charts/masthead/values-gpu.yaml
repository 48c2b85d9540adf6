# Production: external Kafka and Redis, GPUs for inference, and KEDA. values.yaml explains each entry.
# Put your image, addresses and Secrets in a file of your own, and pass it after this one.

settings:
  topics:
    partitions: 48
    replication_factor: 3
    segment_retention_h: 6
    public_retention_h: 168
  player:
    max_streams: 8
    max_held_megabytes: 512
  sources:
    max_upload_megabytes: 8000
    max_all_uploads_megabytes: 32000

kafka:
  servers: ["kafka-bootstrap.kafka.svc:9093"]
  sasl:
    mechanism: SCRAM-SHA-512
    existingSecret: masthead-kafka
  tls:
    enabled: true
    caSecret: masthead-kafka

redis:
  host: redis.redis.svc
  existingSecret: masthead-redis
  tls:
    enabled: true
    caSecret: masthead-redis

gpu:
  enabled: true
  shared: true
  runtimeClassName: nvidia
  nodeSelector:
    nvidia.com/gpu.present: "true"
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}

serviceDefaults:
  replicas: 2
  maxReplicas: 48
  resources:
    requests: {cpu: 750m, memory: 512Mi}
    limits: {memory: 2Gi}

services:
  ingest:
    resources:
      requests: {cpu: "1", memory: 1Gi}
    scratchSize: 34Gi
  # Takes effect if gpu.shared is false.
  encoder:
    maxReplicas: 4
    resources:
      requests: {cpu: "1", memory: 3Gi}
      limits: {memory: 6Gi}
  detector:
    maxReplicas: 8
    resources:
      requests: {cpu: "2", memory: 4Gi}
      limits: {memory: 8Gi}
  assist:
    resources:
      requests: {cpu: 750m}
  evaluation:
    replicas: 1
    resources:
      requests: {cpu: 100m}

autoscaling:
  mode: keda
  streamsPerReplica: 4

monitoring:
  serviceMonitor: auto
  alertRules: auto
  dashboard: true
