# The whole pipeline on the built-in sample. docs/operations.md says how to run it on your own.
name: stream-tta

x-role: &role
  build: .
  init: true
  environment:
    STREAM_TTA_KAFKA: kafka:19092
    STREAM_TTA_REDIS: redis://redis:6379
    STREAM_TTA_NAME: ${STREAM_TTA_NAME:-demo}
    STREAM_TTA_BUNDLE: ${STREAM_TTA_BUNDLE:-sample}
    STREAM_TTA_DATA: ${STREAM_TTA_DATA-sample}
    # So that a second `up` finishes the replay, and is not refused.
    STREAM_TTA_RESUME: "true"
    # For the metrics: the container's addresses, which only the other containers reach.
    STREAM_TTA_HOST: 0.0.0.0
    # Those with no value are passed on from the shell, if it has them.
    STREAM_TTA_ADAPT_EVERY:
    STREAM_TTA_BATCH_SIZE:
    STREAM_TTA_BIT_DEPTH:
    STREAM_TTA_CACHE:
    STREAM_TTA_CLASS_PRIOR:
    STREAM_TTA_COMPILE:
    STREAM_TTA_CONFIG:
    STREAM_TTA_DEVICE:
    STREAM_TTA_ERROR_LIMIT:
    STREAM_TTA_FLIP:
    STREAM_TTA_FOOTAGE:
    STREAM_TTA_FPS:
    STREAM_TTA_FRAMES_TOPIC:
    STREAM_TTA_FROM:
    STREAM_TTA_FROZEN:
    STREAM_TTA_HORIZON:
    STREAM_TTA_IDLE_TIMEOUT:
    STREAM_TTA_MEMORY_BUDGET:
    STREAM_TTA_MAX_STALENESS:
    STREAM_TTA_LABELS:
    STREAM_TTA_LAPS:
    STREAM_TTA_LEARNING_RATE_SCALE:
    STREAM_TTA_LOG_FORMAT:
    STREAM_TTA_METHOD:
    STREAM_TTA_METRICS_PORT:
    STREAM_TTA_MODE:
    STREAM_TTA_PARTITIONS:
    STREAM_TTA_PER_SEGMENT:
    STREAM_TTA_PRECISION:
    STREAM_TTA_PREDICTIONS_TOPIC:
    STREAM_TTA_RATE:
    STREAM_TTA_RECORD_FORMAT:
    STREAM_TTA_REGION:
    STREAM_TTA_REUSE_MEMORY:
    STREAM_TTA_ENGINE:
    STREAM_TTA_STEP_SIZE:
    STREAM_TTA_SCENARIO:
    STREAM_TTA_SEED:
    STREAM_TTA_SENSOR:
    STREAM_TTA_SENSORS:
    STREAM_TTA_SESSION_TIMEOUT:
    STREAM_TTA_SHADOW:
    STREAM_TTA_SILENCE_TIMEOUT:
    STREAM_TTA_SIZE:
    STREAM_TTA_SNAPSHOT_INTERVAL:
    STREAM_TTA_SPEED:
    STREAM_TTA_STALL_TIMEOUT:
    STREAM_TTA_START_AFRESH:
    STREAM_TTA_THREADS:
    STREAM_TTA_THUMBNAILS:
    STREAM_TTA_TOP_K:
    STREAM_TTA_UPDATE_INTERVAL:
    STREAM_TTA_UPGRADE:
    STREAM_TTA_WARM_FRAMES:
    STREAM_TTA_WEBHOOK:
    STREAM_TTA_WINDOW:
  volumes:
    - ./checkpoints:/app/checkpoints:ro
    - ${DATA_DIR:-./stream_tta/sample}:/data:ro
  depends_on:
    kafka:
      condition: service_healthy
    redis:
      condition: service_healthy

services:
  kafka:
    # Not the newest: docs/operations.md says why.
    image: apache/kafka:4.1.2
    restart: unless-stopped
    ports:
      - 127.0.0.1:9092:9092
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INTERNAL://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 10s
      timeout: 20s
      start_period: 60s

  redis:
    image: redis:8
    restart: unless-stopped
    command: [redis-server, --maxmemory-policy, noeviction]
    ports:
      - 127.0.0.1:6379:6379
    volumes:
      - redis:/data
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 5s
      timeout: 3s

  producer:
    <<: *role
    command: [python, producers/replay.py]

  worker: &worker
    <<: *role
    command: [python, consumers/worker.py]
    restart: on-failure:5
    # Time to finish the batch in hand, commit and snapshot.
    stop_grace_period: 60s

  # docker compose --profile gpu up --scale worker=0
  gpu-worker:
    <<: *worker
    command: [python, consumers/worker.py, --device, cuda]
    profiles: [gpu]
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]

  evaluator:
    <<: *role
    command: [python, consumers/evaluator.py]
    restart: on-failure:5

  dashboard:
    <<: *role
    # All of the container's addresses, which only the host's loopback leads to.
    command: [stream-tta, dashboard, --host, 0.0.0.0, --allowed-hosts, "localhost,127.0.0.1"]
    ports:
      - 127.0.0.1:8050:8050

volumes:
  kafka:
  redis:
