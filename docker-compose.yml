# Redpanda with its schema registry, Redpanda Console, a simulated instance and the connector.
#
#   docker compose up --build    start it
#   docker compose down -v       remove it, topics and cursors included
#
#   docker compose --profile postgres up --build    also mirror incidents into PostgreSQL: see docs/consumers.md
#
#   Console      http://localhost:8080       Broker    localhost:19092
#   Status page  http://localhost:8083/ui    Registry  http://localhost:18081
#   Instance     http://localhost:8090       Database  localhost:15432
#
# To read a real instance instead, copy .env.example to .env. Every port is on loopback only.
services:
  redpanda:
    image: redpandadata/redpanda:v26.2.7
    command:
      - redpanda
      - start
      - --mode=dev-container
      - --smp=1
      - --kafka-addr=internal://0.0.0.0:9092,external://0.0.0.0:19092
      - --advertise-kafka-addr=internal://redpanda:9092,external://localhost:19092
      - --schema-registry-addr=internal://0.0.0.0:8081,external://0.0.0.0:18081
      - --rpc-addr=redpanda:33145
      - --advertise-rpc-addr=redpanda:33145
    ports:
      - 127.0.0.1:19092:19092
      - 127.0.0.1:18081:18081
    healthcheck: &health
      test: [CMD, rpk, cluster, info]
      interval: 5s
      timeout: 5s
      retries: 24

  simulator:
    build: .
    command: [simulate, "--listen=0.0.0.0:8090", --rows=5000, --activity=1]
    ports:
      - 127.0.0.1:8090:8090
    healthcheck:
      <<: *health
      test: [CMD, nc, -z, 127.0.0.1, "8090"]

  nowstream:
    build: .
    command: [run]
    restart: "no" # so that a mistake in .env ends the log
    environment: &servers
      SERVICENOW_URL: ${SERVICENOW_URL:-http://simulator:8090}
      SERVICENOW_ALLOW_HTTP: ${SERVICENOW_ALLOW_HTTP:-true}
      SERVICENOW_USERNAME: ${SERVICENOW_USERNAME-admin}
      SERVICENOW_PASSWORD: ${SERVICENOW_PASSWORD-simulated-password}
      SERVICENOW_CLIENT_ID: ${SERVICENOW_CLIENT_ID:-}
      SERVICENOW_CLIENT_SECRET: ${SERVICENOW_CLIENT_SECRET:-}
      KAFKA_BROKERS: redpanda:9092
      SCHEMA_REGISTRY_URL: http://redpanda:8081
      NOWSTREAM_TABLES: ${NOWSTREAM_TABLES:-incident,problem,change_request,sys_user}
      NOWSTREAM_FORMAT: ${NOWSTREAM_FORMAT:-json}
      NOWSTREAM_WORKER_ID: nowstream:8083
      NOWSTREAM_STATE_DIR: /var/lib/nowstream
      NOWSTREAM_LISTEN: 0.0.0.0:8083
      NOWSTREAM_ADMIN_TOKEN: ${NOWSTREAM_ADMIN_TOKEN:-compose-admin-token}
    volumes:
      - nowstream-state:/var/lib/nowstream
    ports:
      - 127.0.0.1:8083:8083
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8083/health"]
    depends_on:
      redpanda: {condition: service_healthy}
      simulator: {condition: service_healthy}

  console:
    image: redpandadata/console:v3.15.0
    entrypoint: [/bin/sh, -c, 'printf %s "$$CONSOLE_CONFIG" > "$$CONFIG_FILEPATH" && exec /app/console']
    environment:
      CONFIG_FILEPATH: /tmp/console.yaml
      CONSOLE_CONFIG: |
        kafka:
          brokers: ["redpanda:9092"]
        schemaRegistry:
          enabled: true
          urls: ["http://redpanda:8081"]
        kafkaConnect:
          enabled: true
          clusters:
            - name: nowstream
              url: http://nowstream:8083
              token: "${NOWSTREAM_ADMIN_TOKEN:-compose-admin-token}"
    ports:
      - 127.0.0.1:8080:8080
    healthcheck:
      <<: *health
      test: [CMD, nc, -z, 127.0.0.1, "8080"]
    depends_on:
      redpanda: {condition: service_healthy}
      nowstream: {condition: service_healthy}

  # The profile "postgres": a second connector, Kafka Connect with Debezium's JDBC sink, and the database.
  mirror:
    profiles: [postgres]
    build: .
    command: [run]
    restart: "no"
    environment:
      <<: *servers
      NOWSTREAM_NAME: mirror
      NOWSTREAM_TABLES: incident
      NOWSTREAM_TOPIC: servicenow.incident.connect
      NOWSTREAM_FORMAT: connect_json
      NOWSTREAM_KEY_FORMAT: record
      NOWSTREAM_VALUES: native
      NOWSTREAM_WORKER_ID: mirror:8083
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8083/health"]
    depends_on:
      redpanda: {condition: service_healthy}
      simulator: {condition: service_healthy}

  postgres:
    profiles: [postgres]
    image: postgres:17-alpine
    environment:
      POSTGRES_DB: servicenow
      POSTGRES_PASSWORD: postgres
    ports:
      - 127.0.0.1:15432:5432
    healthcheck:
      <<: *health
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, postgres]

  connect:
    profiles: [postgres]
    image: &connect quay.io/debezium/connect:3.7
    environment:
      BOOTSTRAP_SERVERS: redpanda:9092
      GROUP_ID: connect
      CONFIG_STORAGE_TOPIC: connect.configs
      OFFSET_STORAGE_TOPIC: connect.offsets
      STATUS_STORAGE_TOPIC: connect.statuses
    healthcheck:
      <<: *health
      test: [CMD, curl, -fs, "http://connect:8083/connectors"]
      start_period: 2m
    depends_on:
      redpanda: {condition: service_healthy}

  # It creates the sink unless that exists, and ends.
  create-sink:
    profiles: [postgres]
    image: *connect
    entrypoint: [/bin/sh, -c]
    command:
      - >-
        curl -fs http://connect:8083/connectors/jdbc-debezium/status ||
        curl -sS --fail-with-body -H 'Content-Type: application/json' -d @/sink.json http://connect:8083/connectors
    volumes:
      - ./examples/consumers/jdbc-debezium.json:/sink.json:ro
    depends_on:
      connect: {condition: service_healthy}
      mirror: {condition: service_healthy}
      postgres: {condition: service_healthy}

volumes:
  nowstream-state:
