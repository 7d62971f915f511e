# Wince on one machine with an NVIDIA GPU. docs/operations/deployment.md says how to start it.
name: wince

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: wince
  AWS_SECRET_ACCESS_KEY: ${WINCE_S3_SECRET:?Choose a secret for the object store}

x-storage: &storage
  <<: *s3-keys
  PGPASSWORD: ${WINCE_POSTGRES_PASSWORD:?Choose a password for the database}
  WINCE_DATABASE_URL: postgresql://wince@postgres/wince
  WINCE_S3_BUCKET: wince
  WINCE_S3_ENDPOINT: http://s3:8333
  WINCE_S3_PUBLIC_ENDPOINT: ${WINCE_S3_PUBLIC_ENDPOINT:-http://127.0.0.1:8333}
  WINCE_METRICS_PORT: "9000"

x-wince: &wince
  build: { context: .., target: gateway }
  init: true
  restart: unless-stopped
  stop_grace_period: 30s

services:
  gateway:
    <<: *wince
    environment:
      <<: *storage
      WINCE_WORK: ${WINCE_WORK:-false}
    env_file: [{ path: .env.gateway, required: false }]
    ports: ["127.0.0.1:8000:8000", "127.0.0.1:50051:50051"]
    depends_on: &storage-is-up
      postgres: { condition: service_healthy }
      seaweedfs: { condition: service_healthy }

  worker:
    <<: *wince
    command: [work]
    environment:
      <<: *storage
      WINCE_TORCHSERVE_KEY_FILE: /run/torchserve/key_file.json
      WINCE_PHOTOS_AT_ONCE: "8"
      WINCE_CLIPS_AT_ONCE: "8"
    network_mode: service:loopback
    volumes: ["tokens:/run/torchserve:ro"]
    depends_on:
      <<: *storage-is-up
      torchserve: { condition: service_started }

  # The worker and TorchServe share this one's loopback, where nothing else reaches them. It outlives their restarts.
  loopback:
    <<: *wince
    entrypoint: [sleep, infinity]

  torchserve:
    build: { context: .., target: torchserve }
    init: true
    restart: unless-stopped
    network_mode: service:loopback
    volumes: ["tokens:/run/torchserve"]
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

  postgres:
    image: postgres:15-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: wince
      POSTGRES_PASSWORD: ${WINCE_POSTGRES_PASSWORD:?Choose a password for the database}
    volumes: ["records:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, wince]
      interval: 5s

  # SeaweedFS opens a gRPC port with no check of credentials wherever its S3 port listens. So it stays on loopback.
  s3:
    image: alpine/socat:1.8.0.3
    init: true
    restart: unless-stopped
    command: ["TCP-LISTEN:8333,fork,reuseaddr,nodelay", "TCP:127.0.0.1:8334,nodelay"]
    ports: ["127.0.0.1:8333:8333"]

  seaweedfs:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    entrypoint: [sh, /start.sh, /data, wince, -s3.port, "8334"]
    network_mode: service:s3
    environment: *s3-keys
    volumes: ["media:/data", "./seaweedfs/start.sh:/start.sh:ro"]
    stop_grace_period: 30s
    healthcheck:
      test: [CMD, wget, --quiet, --spider, "http://127.0.0.1:8888/buckets/wince/"]
      interval: 5s
      start_period: 60s

volumes:
  records:
  media:
  tokens:
