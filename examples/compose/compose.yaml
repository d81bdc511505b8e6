services:
  front:
    image: nginx:1.27
    restart: unless-stopped
    ports: ["${FRONT_PORT:-8091}:80"]
    depends_on:
      basket:
        condition: service_healthy
  basket:
    image: redis:7
    restart: unless-stopped
    volumes: ["baskets:/data"]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s
volumes:
  baskets:
