# docker compose up --scale api=3    trains the demo if need be, and serves it at http://127.0.0.1:8000
name: counterflow

x-confined: &confined
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local # It rotates, and the server logs every request.

services:
  train:
    <<: *confined
    build: .
    command: [demo, --no-serve, --store, /store]
    volumes: ["store:/store"]
    healthcheck:
      disable: true

  api:
    <<: *confined
    build: .
    command: [serve, --store, /store]
    environment:
      COUNTERFLOW_API_KEY: ${COUNTERFLOW_API_KEY:-}
      # With no key, the proxy's port is on loopback alone, and only these names reach the replicas through it.
      COUNTERFLOW_ALLOW_ANONYMOUS: "true"
      COUNTERFLOW_ALLOWED_HOSTS: ${COUNTERFLOW_ALLOWED_HOSTS:-localhost}
      COUNTERFLOW_DEFAULT_MODEL: ${COUNTERFLOW_DEFAULT_MODEL:-}
      COUNTERFLOW_TRUSTED_FACTORIES: ${COUNTERFLOW_TRUSTED_FACTORIES:-}
    volumes: ["store:/store:ro", "kernels:/cache"] # One replica compiles them, for all and for good.
    depends_on:
      train:
        condition: service_completed_successfully
    restart: unless-stopped
    stop_grace_period: 70s # The server drains for up to 65 s.

  proxy:
    <<: *confined
    image: nginx:1.28-alpine
    user: nginx
    entrypoint: [nginx, -p, /tmp, -e, stderr, -c, /etc/nginx/nginx.conf]
    volumes: ["./deploy/nginx.conf:/etc/nginx/nginx.conf:ro"]
    ports: ["127.0.0.1:${COUNTERFLOW_PORT:-8000}:8080"]
    healthcheck:
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:8080/readyz"]
      interval: 5s
    depends_on:
      api:
        condition: service_healthy
    restart: unless-stopped
    stop_grace_period: 70s

volumes:
  store:
  kernels:
