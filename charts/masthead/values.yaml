# A trial on a plain CPU cluster, with one Kafka broker and one Redis. values-gpu.yaml is for production.
# docs/kubernetes.md is the manual. A key that is not listed here is rejected.

# Prefix of every object's name. Defaults to the release name, plus "-masthead" unless it contains that.
fullnameOverride: ""

image:
  # Where you pushed the Dockerfile's `cpu` target. No image is published. `make release` packages a chart that sets it.
  repository: ""
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
# For every pod, as [{name: SECRET}].
imagePullSecrets: []

# Masthead's own settings, by the sections and names of docs/settings.md. A change restarts the services.
# Addresses, credentials and certificates are not set here: they have their own values below.
settings:
  cluster:
    # Prefix of topics, consumer groups and Redis keys. Releases that share servers each need their own.
    prefix: masthead
    # How long a starting service waits for Kafka, Redis and the topics.
    connect_timeout_s: 300
    # Timeout of a graceful shutdown. The pods' termination grace period is 10 s longer.
    shutdown_grace_s: 20
  topics:
    # Also the maximum replica count of a stage. It applies to new topics only.
    partitions: 12
    # The retention periods and upload limits are small, to fit the trial broker's disk.
    segment_retention_h: 0.5
    public_retention_h: 24
  player:
    # Each ingest replica can retain the product of these in Redis, so raise redis.bundled.maxMemory with them.
    # Further streams wait. With an external Redis, prefer the services' defaults of 16 and 512.
    max_streams: 4
    max_held_megabytes: 200
  sources:
    max_upload_megabytes: 4000
    max_all_uploads_megabytes: 8000

credentials:
  # If empty, random credentials are generated at install and kept by upgrades and rollbacks. That needs cluster access:
  # `helm template`, Argo CD and the like fail unless you name a Secret of your own. Its keys, where they are used:
  # grpc-token, grpc-read-only-token, encryption-key, operator-token, viewer-token, redis-password, publish-password,
  # read-password, kafka-password, kafka-reader-password, and kafka-username,
  # which must be "masthead". Use letters and digits, 16 or more.
  existingSecret: ""

# Defaults for each entry of `services`. An entry can override any of these, and maps are merged.
serviceDefaults:
  # The replica count, or the minimum under an autoscaler. Only KEDA can scale a stage up from 0.
  replicas: 1
  # The maximum under an autoscaler. A stage is also limited by settings.topics.partitions,
  # and ingest by the capacity of the bundled Redis.
  maxReplicas: 12
  # No CPU limit: throttling would add latency to live streams.
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  # The size of /tmp, the only writable directory.
  scratchSize: 256Mi
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # Topology keys for a best-effort spread of the replicas.
  spreadOver: [kubernetes.io/hostname, topology.kubernetes.io/zone]
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}
  # Added to the container, in Kubernetes syntax. Mount recordings or a TAK server's certificates here.
  env: []
  volumes: []
  volumeMounts: []

services:
  ingest:
    resources:
      requests: {cpu: 250m, memory: 384Mi}
      limits: {memory: 3Gi}
    # Ingest stores a copy of each upload that it processes.
    scratchSize: 10Gi
  tiler: {}
  encoder: {}
  scorer: {}
  detector:
    resources:
      requests: {cpu: 250m}
  assist:
    resources:
      requests: {cpu: 250m}
  fuser: {}
  evaluation: {}
  gateway: {}

# Limits a node drain to one replica of a service at a time.
disruptionBudgets: true

# Applies to every pod. OpenShift assigns the ids itself: set runAsUser, runAsGroup and fsGroup to null there.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}

# Runs the encoder and the detector on CUDA. They then fail to start without a GPU, and never fall back to the CPU.
gpu:
  enabled: false
  # Runs the encoder inside the detector's pods, on the same GPU. services.detector then applies to both.
  shared: true
  # The Dockerfile's `gpu` target. Defaults to image.repository, and image.tag with "-gpu" added.
  # If image.tag has a digest, this tag needs its own.
  image: {repository: "", tag: ""}
  # Between serviceDefaults and the two services' own resources. CUDA's libraries need several GiB of host memory.
  resources:
    requests: {memory: 3Gi}
    limits: {memory: 6Gi}
  # Each pod requests one. Name a MIG profile or a time-sliced resource here to use part of a GPU.
  resource: nvidia.com/gpu
  runtimeClassName: ""
  # Added to those of the two services.
  nodeSelector: {}
  tolerations: []

models:
  # Empty uses the models in the image. Otherwise any volume source, such as
  # {persistentVolumeClaim: {claimName: models}}. The encoder, scorer and detector mount it read-only at /models:
  # name its directories in settings.detector.model and settings.encoder.model.
  volume: {}

grpc:
  # Ingest's Service, whose address `--cluster` takes. The other gRPC Services are always ClusterIP.
  service: {type: ClusterIP, annotations: {}, loadBalancerSourceRanges: []}
  tls:
    # A kubernetes.io/tls Secret that is valid for NAME-ingest.NAMESPACE.svc and every name that callers use.
    # Without one, the token is sent unencrypted.
    existingSecret: ""
    # The Secret's key with the CA certificate that `helm test` trusts. If empty, it trusts the public CAs.
    caKey: ca.crt

console:
  # Replaces the two generated tokens. Its keys, each optional: operator-tokens and viewer-tokens, which are JSON
  # lists such as ["ana:SECRET"], and proxy-secret.
  existingSecret: ""
  service: {type: ClusterIP, annotations: {}, loadBalancerSourceRanges: []}
  ingress:
    enabled: false
    className: ""
    host: ""
    # Without one, terminate TLS in front of the Ingress: plain HTTP sends tokens unencrypted.
    tlsSecret: ""
    annotations: {}

kafka:
  # External brokers, as [HOST:PORT]. Empty runs the bundled one, and the three entries after it must stay unset.
  servers: []
  sasl:
    # PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512. Empty disables authentication.
    mechanism: ""
    # With the keys username and password. KEDA uses it too.
    existingSecret: ""
  tls:
    enabled: false
    # With the key ca.crt. Empty trusts the public CAs.
    caSecret: ""
    # With tls.crt and tls.key, for brokers that ask for a client certificate.
    clientSecret: ""
  # Credentials, with the same keys, for the topic job only. The services then need no permission to create topics.
  adminSecret: ""
  # One broker with no replication: for trials.
  bundled:
    image: {repository: apache/kafka, tag: "4.4.0"}
    resources:
      requests: {cpu: 200m, memory: 768Mi}
      limits: {memory: 1536Mi}
    # Kafka holds the list of streams, the verdicts and people's last known positions. Without persistence they
    # are lost with the pod, and the services must then be restarted. These three cannot change after the install.
    persistence: true
    storageSize: 20Gi
    # Defaults to the cluster's default class.
    storageClass: ""

redis:
  # An external server. Empty runs the bundled one, and the keys before `bundled` must stay unset.
  host: ""
  port: 6379
  # Further servers, as [HOST:PORT], over which the frames are sharded by stream. They use the same credentials and TLS.
  frameServers: []
  username: ""
  # With the key password.
  existingSecret: ""
  tls:
    enabled: false
    # As for Kafka.
    caSecret: ""
    clientSecret: ""
  bundled:
    image: {repository: redis, tag: "8.8"}
    # Further servers over which the frames are sharded. 0 keeps them on the first. Change it with no stream playing.
    frameShards: 0
    # Per server: at least 1.25 x what settings.player admits. Keep the memory limit at 1.5 x this value.
    maxMemory: 1gb
    resources:
      requests: {cpu: 100m, memory: 256Mi}
      limits: {memory: 1536Mi}

# MediaMTX, to which aircraft push RTMP with a password, and from which ingest reads.
relay:
  enabled: false
  image: {repository: bluenviron/mediamtx, tag: "1.17.1"}
  # The Service for the RTMP port. RTMP has no encryption: give the ranges of your VPN or mobile carrier.
  service: {type: LoadBalancer, annotations: {}, loadBalancerSourceRanges: []}
  resources:
    requests: {cpu: 100m, memory: 64Mi}
    limits: {memory: 512Mi}

autoscaling:
  # none, keda, hpa or external. It scales ingest and the six stages.
  # external creates no autoscaler, and leaves their replica counts to yours.
  mode: none
  # Target lag per stage replica, in segments. A stream produces five per second.
  lagPerReplica: 20
  # Target utilization of a stage replica. Raising it saves replicas and adds latency.
  busyShare: 0.6
  # For ingest. At most 0.9 of settings.player.max_streams. A lower value leaves capacity for new streams.
  streamsPerReplica: 3
  # Stabilization window for scale-down. Each change pauses a stage briefly, and a stream whose
  # ingest replica is removed has an outage of a few seconds.
  scaleDownAfterSeconds: 300
  keda:
    # A Prometheus that scrapes this release, for utilization and the stream count.
    prometheusAddress: http://prometheus-operated.monitoring.svc:9090
    # Added to the Prometheus triggers, such as {authModes: bearer}, with the name of your own TriggerAuthentication.
    prometheusMetadata: {}
    prometheusAuthentication: ""
  hpa:
    # cpu needs only a metrics server, and targets `busyShare` cores per replica.
    # external scales on lag, utilization and stream count, which an adapter must serve as external metrics.
    metrics: cpu

monitoring:
  # Objects of the Prometheus Operator: true, false, or auto to create them if their CRDs are installed.
  serviceMonitor: false
  alertRules: false
  # For both, so that your Prometheus selects them.
  labels: {}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  dashboardLabels: {grafana_dashboard: "1"}

# All traffic is denied except what the release itself needs, and what is listed here.
networkPolicy:
  enabled: true
  # Peers that may call gRPC and open the console, besides the pods of this namespace. If this is empty, whatever
  # has an Ingress, a node port or a load balancer is open to all, and protected only by its tokens.
  clients: []
  # Peers that may read metrics.
  monitoring:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
  # Where KEDA runs. It may reach the bundled Kafka.
  kedaNamespace: keda
  # Further peers that may reach the bundled Kafka, such as a command system. Give them the user `reader`.
  kafkaClients: []
  # Egress rules for an external Kafka and Redis. Empty allows the ports of their addresses above, at any host.
  serverEgress: []
  # Egress rules for ingest's cameras, other than the relay. settings.sources.allowed_hosts needs them.
  sourceEgress: []
  # Peers that the gateway may send Cursor-on-Target to. Empty allows the port of settings.cot.destination, at any host.
  cotPeers: []
