# Redpanda with its schema registry, Redpanda Console, a simulated instance and the connector.
#
#   docker compose up --build    start it
#   docker compose down -v       remove it, topics and cursors included
#
#   Console      http://localhost:8080       Broker    localhost:19092
#   Status page  http://localhost:8083/ui    Registry  http://localhost:18081
#   Instance     http://localhost:8090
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
    environment:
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

volumes:
  nowstream-state:
