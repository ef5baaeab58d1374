name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    name: Lint, test and run against Apache Kafka
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    # The script installs Debian 12's packages, as root.
    container: golang:1.26-bookworm
    steps:
      - uses: actions/checkout@v5
      - name: Let Go read the checkout's version
        run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run

  redpanda:
    name: End to end against Redpanda
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    env:
      NOWSTREAM_TEST_BROKERS: localhost:19092
      NOWSTREAM_TEST_REGISTRY_URL: http://localhost:18081
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - name: Install the independent readers
        run: sudo apt-get update -qq && sudo apt-get install -y -qq --no-install-recommends kcat python3-avro
      - name: Start Redpanda
        run: docker compose up --detach --wait redpanda
      # Every test has state topics of its own, which add up to more partitions than one core is allowed by default.
      - name: Allow more partitions
        run: |
          docker compose exec -T redpanda rpk cluster config set topic_partitions_per_shard 10000
          docker compose exec -T redpanda rpk cluster config set topic_memory_per_partition 65536
      - run: make contract
      - name: Show Redpanda's log
        if: failure()
        run: docker compose logs --tail 300 redpanda
