# One Kafka node, Postgres and a worker, for one machine. Every port is published on loopback only.
x-slateloop: &slateloop
  build: .
  # A worker may need 20 s to finish its batches, and the default is 10.
  stop_grace_period: 30s
  environment:
    SLATELOOP_KAFKA: kafka:19092
    SLATELOOP_DATABASE_URL: postgresql://slateloop:slateloop@postgres:5432/slateloop
    SLATELOOP_TOKEN: ${SLATELOOP_TOKEN:-}
  volumes:
    - ./examples/slateloop.toml:/etc/slateloop.toml:ro

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    ports:
      - 127.0.0.1:9092:9092
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      # A broker tells each client where to come back, and that differs inside and outside the network.
      KAFKA_LISTENERS: HOST://:9092,NETWORK://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,NETWORK://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,NETWORK:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: NETWORK
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 10s
      timeout: 20s
      retries: 6
      start_period: 30s

  postgres:
    image: postgres:17
    restart: unless-stopped
    ports:
      - 127.0.0.1:5432:5432
    environment:
      POSTGRES_USER: slateloop
      POSTGRES_PASSWORD: slateloop
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, which the image's first, temporary server does not offer.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=slateloop]
      interval: 3s
      timeout: 5s
      retries: 20

  init:
    <<: *slateloop
    command: [init, --config, /etc/slateloop.toml]
    depends_on:
      kafka:
        condition: service_healthy
      postgres:
        condition: service_healthy

  worker:
    <<: *slateloop
    # Its metrics reach the network only when there is a token to guard them.
    command: [worker, --config, /etc/slateloop.toml, --metrics-port, "9464", "--metrics-host=${SLATELOOP_TOKEN:+0.0.0.0}"]
    # A worker that meets a fault exits, and carries on from its checkpoint when restarted.
    restart: unless-stopped
    depends_on:
      init:
        condition: service_completed_successfully
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/healthz')"]
      interval: 10s
      timeout: 5s
      retries: 3
      start_period: 60s

  # SLATELOOP_TOKEN=$(openssl rand -hex 16) docker compose --profile monitoring up
  serve:
    <<: *slateloop
    profiles: [monitoring]
    command: [serve, --config, /etc/slateloop.toml, --host, 0.0.0.0, --port, "8080"]
    restart: unless-stopped
    ports:
      - 127.0.0.1:8080:8080
    depends_on:
      init:
        condition: service_completed_successfully
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/healthz')"]
      interval: 10s
      timeout: 5s
      retries: 3
      start_period: 60s

  prometheus:
    image: prom/prometheus:v3.5.0
    profiles: [monitoring]
    restart: unless-stopped
    ports:
      - 127.0.0.1:9090:9090
    secrets: [token]
    volumes:
      - ./infra/monitoring/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./infra/monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.1.0
    profiles: [monitoring]
    restart: unless-stopped
    ports:
      - 127.0.0.1:3000:3000
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${SLATELOOP_TOKEN:-}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/slateloop.json
    volumes:
      - ./infra/monitoring/grafana/datasource.yml:/etc/grafana/provisioning/datasources/slateloop.yml:ro
      - ./infra/monitoring/grafana/provider.yml:/etc/grafana/provisioning/dashboards/slateloop.yml:ro
      - ./infra/monitoring/grafana/slateloop.json:/etc/grafana/dashboards/slateloop.json:ro

secrets:
  token:
    environment: SLATELOOP_TOKEN

volumes:
  kafka:
  postgres:
  prometheus:
