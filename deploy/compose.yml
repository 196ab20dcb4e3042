# A whole cluster on one machine. See docs/operations.md.
name: flowmill

x-flowmill: &flowmill
  build: ..
  init: true
  restart: unless-stopped
  stop_grace_period: 60s
  volumes:
    - ${PROJECT:?set it to the absolute path of your project}:/project:ro
  environment:
    FLOWMILL_STORE: mongodb://mongo:27017/flowmill?replicaSet=rs0
    FLOWMILL_TEMPORAL: temporal:7233
    FLOWMILL_VECTORS: http://qdrant:6333
    FLOWMILL_FILES: s3://flowmill
    FLOWMILL_VAULT_KEY: ${FLOWMILL_VAULT_KEY:?make one with `openssl rand -hex 32`, and keep it}
    AWS_ENDPOINT_URL: http://minio:9000
    AWS_ACCESS_KEY_ID: flowmill
    AWS_SECRET_ACCESS_KEY: &bucket-password ${BUCKET_PASSWORD:?make one with `openssl rand -hex 16`}
  depends_on:
    mongo: {condition: service_healthy}
    temporal: {condition: service_healthy}
    minio: {condition: service_healthy}
    qdrant: {condition: service_started}

services:
  server:
    <<: *flowmill
    ports: ["127.0.0.1:8080:8080"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/api/ready')"]
      interval: 10s
      start_period: 60s

  worker:
    <<: *flowmill
    command: [worker]
    deploy: {replicas: 2}

  mongo:
    image: mongo:8.0
    restart: unless-stopped
    command:
      - --replSet=rs0
      - --bind_ip_all
      - --setParameter=minSnapshotHistoryWindowInSeconds=1800
      - --setParameter=transactionLifetimeLimitSeconds=20
    volumes: ["mongo:/data/db"]
    healthcheck:
      # The first check also starts the replica set.
      test:
        - CMD
        - mongosh
        - --quiet
        - --eval
        - >-
          try { rs.status() } catch { rs.initiate({_id: 'rs0', members: [{_id: 0, host: 'mongo:27017'}]}) }
          quit(db.hello().isWritablePrimary ? 0 : 1)
      interval: 5s
      start_period: 60s

  temporal:
    image: temporalio/temporal:1.5.1
    restart: unless-stopped
    command: [server, start-dev, --ip, 0.0.0.0, --headless, --db-filename, /home/temporal/temporal.db]
    volumes: ["temporal:/home/temporal"]
    healthcheck:
      test: [CMD, temporal, operator, cluster, health]
      interval: 5s
      start_period: 60s

  qdrant:
    image: qdrant/qdrant:v1.16.0
    restart: unless-stopped
    environment: {QDRANT__TELEMETRY_DISABLED: "true"}
    volumes: ["qdrant:/qdrant/storage"]

  minio:
    image: minio/minio:RELEASE.2025-04-22T22-12-26Z
    restart: unless-stopped
    entrypoint: [sh, -c, mkdir -p /data/flowmill && exec minio server /data]
    environment: {MINIO_ROOT_USER: flowmill, MINIO_ROOT_PASSWORD: *bucket-password, MINIO_UPDATE: "off"}
    volumes: ["minio:/data"]
    healthcheck:
      test: [CMD, mc, ready, local]
      interval: 5s
      start_period: 60s

volumes: {mongo: {}, temporal: {}, qdrant: {}, minio: {}}
