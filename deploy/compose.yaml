# Two replicas behind nginx, on PostgreSQL. Put these in deploy/.env first:
#   STILLHERE_SECRET=<openssl rand -hex 32>
#   POSTGRES_PASSWORD=<openssl rand -hex 16>
name: stillhere

x-replica: &replica
  build: ..
  restart: unless-stopped
  # Each agent's WebSocket is a file.
  ulimits: { nofile: 131072 }
  depends_on:
    postgres: { condition: service_healthy }
  environment:
    STILLHERE_DATABASE_URL: postgres://stillhere:${POSTGRES_PASSWORD:?set it in .env}@postgres/stillhere
    STILLHERE_SECRET: ${STILLHERE_SECRET:?set it in .env}
    STILLHERE_PUBLIC_URL: ${STILLHERE_PUBLIC_URL:-http://127.0.0.1:7477}
    # Only the proxy can reach a replica, from one of Docker's own ranges.
    STILLHERE_TRUSTED_PROXIES: 172.16.0.0/12,192.168.0.0/16

services:
  replica-a: *replica
  replica-b: *replica

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: stillhere
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, stillhere]
      interval: 2s
      retries: 30
    volumes: ["postgres:/var/lib/postgresql/data"]

  proxy:
    image: nginx:1.28-alpine
    restart: unless-stopped
    depends_on:
      # nginx looks their addresses up only as it starts.
      replica-a: { condition: service_started, restart: true }
      replica-b: { condition: service_started, restart: true }
    ports: ["127.0.0.1:7477:8080"]
    volumes: ["./nginx.conf:/etc/nginx/nginx.conf:ro"]
    ulimits: { nofile: 131072 }

volumes:
  postgres:
