# In the manner of ChirpStack.
services:
  server:
    image: test/app:1
    restart: unless-stopped
    volumes: ["./configuration:/etc/server"]
    depends_on:
      database: { condition: service_healthy }
    environment: [DATABASE_HOST=database]
  gateway-bridge:
    image: test/app:1
    restart: unless-stopped
    ports: ["1700:1700/udp"]
    environment:
      - TOPIC=eu868/gateway/{{ .GatewayID }}/command/#
  database:
    image: test/app:1
    restart: unless-stopped
    volumes: ["database:/data"]
    environment: ["RELEASE=${RELEASE}"]
    healthcheck: { test: "true", interval: 1s }
volumes:
  database:
