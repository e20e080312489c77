# dedup with a broker to try it on: docker compose -f deploy/docker/compose.yaml up --build
# For a cluster of your own, set DEDUP_BROKERS, and delete kafka, topic and what names them.
name: dedup

services:
  dedup:
    build:
      context: ../..
      dockerfile: deploy/docker/Dockerfile
    environment:
      DEDUP_BROKERS: kafka:19092
      DEDUP_INPUT: orders
      DEDUP_OUTPUT: orders-unique
      DEDUP_ID: json:order.id
      DEDUP_WINDOW: 7d
      # This keeps the ids in Kafka too, so a lost volume is restored faster; see docs/state-topic.md.
      # DEDUP_STATE_TOPIC: orders-unique-state
      DEDUP_MEMORY: 1GiB
    ports: ["127.0.0.1:9464:9464"]
    volumes: ["state:/var/lib/dedup"]
    tmpfs: [/tmp]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    mem_limit: 1280m
    stop_grace_period: 60s
    restart: unless-stopped
    depends_on:
      topic: {condition: service_completed_successfully}

  topic:
    image: apache/kafka:4.4.0
    command: /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092 --create --if-not-exists --topic orders --partitions 4
    depends_on: [kafka]

  kafka:
    image: apache/kafka:4.4.0
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://localhost:9092,INTERNAL://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1

volumes:
  state:
  kafka:
