# Run ./make-env once, then: docker compose up --build --detach

x-settings: &settings
  MIDFLIGHT_DATABASE_URL: postgresql://midflight:${POSTGRES_PASSWORD:?run docker/make-env}@postgres:5432/midflight
  MIDFLIGHT_REDIS_URL: redis://:${REDIS_PASSWORD:?run docker/make-env}@redis:6379/0
  MIDFLIGHT_ADMIN_TOKEN: ${MIDFLIGHT_ADMIN_TOKEN:?run docker/make-env}
  MIDFLIGHT_SECRET_KEY: ${MIDFLIGHT_SECRET_KEY:?run docker/make-env}
  OTEL_EXPORTER_OTLP_ENDPOINT: ${OTEL_EXPORTER_OTLP_ENDPOINT:-}
  OTEL_EXPORTER_OTLP_HEADERS: ${OTEL_EXPORTER_OTLP_HEADERS:-}

x-midflight: &midflight
  image: midflight:local
  pull_policy: never  # `migrate` builds it
  init: true
  restart: unless-stopped
  environment: *settings
  volumes:
    - ./midflight.toml:/etc/midflight/midflight.toml:ro
    - workspaces:/workspaces
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-checks: &checks
  interval: 10s
  timeout: 5s
  retries: 6
  start_period: 30s

x-api: &api
  <<: *midflight
  command: [midflight, api, --host, 0.0.0.0]
  healthcheck:
    <<: *checks
    test: [CMD, curl, -fsS, "http://127.0.0.1:8700/health"]

services:
  nginx:
    image: nginx:1.28-alpine
    restart: unless-stopped
    # Plain HTTP, so only on loopback. Put TLS in front before you open it.
    ports: ["127.0.0.1:8700:8700"]
    volumes: ["./nginx.conf:/etc/nginx/conf.d/default.conf:ro"]
    depends_on:
      api-1: {condition: service_healthy}
      api-2: {condition: service_healthy}
      policy: {condition: service_completed_successfully}
    healthcheck:
      <<: *checks
      test: [CMD, wget, -qO-, "http://127.0.0.1:8700/ready"]

  api-1: *api
  api-2: *api

  worker:
    <<: *midflight
    command: [sh, -c, 'exec midflight worker --name "$$(hostname)"']
    user: root  # so that it can start programs as `agent`
    # Docker's defaults forbid the user namespaces that a sandbox is made of, Codex's own included.
    security_opt:
      - no-new-privileges:true
      - seccomp=unconfined
      - apparmor=unconfined
      - systempaths=unconfined  # a new /proc cannot be mounted while parts of this one are masked
    stop_grace_period: 80s  # longer than MIDFLIGHT_DRAIN_SECONDS
    deploy: {replicas: 2}
    environment:
      <<: *settings
      MIDFLIGHT_URL: http://nginx:8700  # these two are for the health check
      MIDFLIGHT_TOKEN: ${MIDFLIGHT_ADMIN_TOKEN}
    healthcheck:
      <<: *checks
      test: [CMD-SHELL, 'python /etc/midflight/worker_health.py "$$(hostname)"']

  flower:
    <<: *midflight
    command: [midflight, flower, --host, 0.0.0.0]
    ports: ["127.0.0.1:5555:5555"]
    healthcheck:
      <<: *checks
      test: [CMD, curl, -fsS, "http://127.0.0.1:5555/healthcheck"]

  migrate:
    <<: *midflight
    build: {context: .., dockerfile: docker/Dockerfile}
    command: [midflight, db, upgrade]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  # Puts every session in a sandbox before the entrance opens. It runs at every `up`.
  policy:
    <<: *midflight
    command: [midflight, policy, --require-sandbox]
    restart: "no"
    environment:
      MIDFLIGHT_URL: http://api-1:8700
      MIDFLIGHT_TOKEN: ${MIDFLIGHT_ADMIN_TOKEN}
    depends_on:
      api-1: {condition: service_healthy}

  postgres:
    image: postgres:15-alpine
    restart: unless-stopped
    environment:
      POSTGRES_USER: midflight
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      <<: *checks
      # Over TCP, which the image opens only once it has created the database.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, midflight]

  redis:
    image: redis:7-alpine
    restart: unless-stopped
    user: redis
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    # A program outside a sandbox shares this network, so Redis needs a password.
    # It keeps nothing on disk.
    command:
      - sh
      - -c
      - |
        exec redis-server - <<END
        requirepass $$REDISCLI_AUTH
        save ""
        END
    healthcheck:
      <<: *checks
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]

volumes:
  postgres:
  workspaces:
