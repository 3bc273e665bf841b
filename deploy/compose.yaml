# A whole ledger on one machine, behind TLS. docs/operating.md says how to start it.
name: infraledger

x-environment: &environment
  DATABASE_URL: postgresql://infraledger:${SERVICE_PASSWORD:?set it in deploy/.env}@postgres/infraledger
  CELERY_BROKER_URL: redis://redis
  INFRALEDGER_PUBLIC_URL: https://${LEDGER_HOST:?set it in deploy/.env}
  INFRALEDGER_TRUSTED_PROXIES: 10.0.0.0/8,172.16.0.0/12,192.168.0.0/16 # Docker's networks: only the proxy has a port
  INFRALEDGER_LOG_FORMAT: json
  INFRALEDGER_WEB_WORKERS: "2"

x-image: &image
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-ledger: &ledger
  <<: *image
  environment: *environment
  env_file:
    - path: ledger.env # any other variable, such as the keys and S3's
      required: false
  volumes: ["ledger:/data"]
  restart: unless-stopped
  stop_grace_period: 40s
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_started}

x-web: &web
  <<: *ledger
  command: [serve, --only, web, --host, 0.0.0.0]
  healthcheck:
    test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8000/readyz')"]
    interval: 10s
    timeout: 10s
    start_period: 60s

services:
  postgres:
    image: postgres:17
    command: [postgres, -c, jit=off, -c, random_page_cost=1.1]
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/.env}
      OWNER_PASSWORD: ${OWNER_PASSWORD:?set it in deploy/.env}
      SERVICE_PASSWORD: ${SERVICE_PASSWORD}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./roles.sql:/docker-entrypoint-initdb.d/roles.sql:ro
    shm_size: 256m
    restart: unless-stopped
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1] # by TCP, which is closed until roles.sql has run
      interval: 3s
      retries: 40

  migrate:
    <<: *image
    command: [migrate, --grant, infraledger]
    environment:
      DATABASE_URL: postgresql://infraledger_owner:${OWNER_PASSWORD}@postgres/infraledger
    depends_on:
      postgres: {condition: service_healthy}

  web-1: *web

  web-2: *web

  worker:
    <<: *ledger
    command: [serve, --only, background]

  redis:
    image: redis:7
    command: [redis-server, --save, ""] # all pending work is in PostgreSQL
    restart: unless-stopped

  proxy:
    image: caddy:2
    environment:
      LEDGER_HOST: ${LEDGER_HOST}
    ports: ["80:80", "443:443"]
    volumes:
      - ./Caddyfile:/etc/caddy/Caddyfile:ro
      - certificates:/data
    restart: unless-stopped
    depends_on: [web-1, web-2]

volumes:
  postgres:
  ledger:
  certificates:
