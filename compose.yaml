# A durable deployment on one host. docs/operations.md#one-host explains the variables, which belong in .env.
name: masthead

x-defaults: &defaults
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

services:
  masthead:
    <<: *defaults
    image: ${IMAGE:-localhost/masthead:0.1.0}
    build: {context: ., target: cpu}
    command: [serve, ingest, tiler, encoder, scorer, detector, assist, fuser, evaluation, gateway]
    environment:
      MASTHEAD_CLUSTER__CONNECT_TIMEOUT_S: "300"
      MASTHEAD_CLUSTER__ENCRYPTION_KEY: ${ENCRYPTION_KEY:?set it in .env}
      MASTHEAD_KAFKA__SERVERS: kafka:9092
      MASTHEAD_TOPICS__PARTITIONS: "4"
      MASTHEAD_REDIS__HOST: redis
      MASTHEAD_PLAYER__MAX_STREAMS: "4"
      MASTHEAD_GRPC__HOST: 0.0.0.0
      MASTHEAD_GRPC__TOKEN: ${GRPC_TOKEN:?set it in .env}
      MASTHEAD_CLIENT__TOKEN: ${GRPC_TOKEN:?set it in .env}
      MASTHEAD_GATEWAY__HOST: 0.0.0.0
      MASTHEAD_GATEWAY__PORT: "8080"
      MASTHEAD_GATEWAY__OPERATOR_TOKENS: '["${OPERATOR_TOKEN:?set it in .env}"]'
      MASTHEAD_SOURCES__ALLOWED_URL_SCHEMES: '["rtsp"]'
      MASTHEAD_SOURCES__ALLOWED_HOSTS: '["relay:8554"]'
    ports:
      - ${CONSOLE_ADDRESS:-127.0.0.1}:8080:8080
      - 127.0.0.1:50051:50051
    networks: [default, servers]
    depends_on: [kafka, redis]
    stop_grace_period: 30s

  relay:
    <<: *defaults
    image: bluenviron/mediamtx:1.17.1
    command: [/etc/relay.yml]
    configs: [{source: relay, target: /etc/relay.yml}]
    environment:
      MTX_AUTHINTERNALUSERS_0_PASS: ${PUBLISH_PASSWORD:?set it in .env}
      MTX_AUTHINTERNALUSERS_1_PASS: ${READ_PASSWORD:?set it in .env}
    ports:
      - ${RELAY_ADDRESS:-127.0.0.1}:1935:1935
      - ${RELAY_ADDRESS:-127.0.0.1}:8554:8554

  # Kafka and Redis have no authentication. Only `masthead` shares their network.
  kafka:
    <<: *defaults
    image: apache/kafka:4.4.0
    environment:
      CLUSTER_ID: bWFzdGhlYWQtY29tcG9zZQ
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LOG_SEGMENT_BYTES: "67108864"
      # Without replicas, a power failure loses what has not been flushed.
      KAFKA_LOG_FLUSH_INTERVAL_MS: "1000"
      KAFKA_LOG_FLUSH_SCHEDULER_INTERVAL_MS: "1000"
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: "1"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
    volumes: ["kafka:/var/lib/kafka/data"]
    networks: [servers]
    stop_grace_period: 60s

  redis:
    <<: *defaults
    image: redis:8.8
    user: redis
    # 1.25 x player.max_streams x player.max_held_megabytes, and the evidence frames.
    command: [redis-server, --save, "", --protected-mode, "no", --maxmemory, 3gb, --maxmemory-policy, volatile-lru]
    networks: [servers]

configs:
  relay:
    content: |
      hls: false
      webrtc: false
      srt: false
      rtspTransports: [tcp]
      authInternalUsers:
        - {user: drone, permissions: [{action: publish}]}
        - {user: ingest, permissions: [{action: read}]}
      paths:
        all_others: {}

networks:
  servers: {internal: true}

volumes:
  kafka: {}
