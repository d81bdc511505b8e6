# In the manner of Frigate.
services:
  recorder:
    image: test/app:1
    restart: unless-stopped
    stop_grace_period: 30s
    shm_size: 512mb
    devices:
      - source: /dev/zero
        target: /dev/video11
    volumes:
      - ./config:/config
      - ~/recordings:/data
      - type: tmpfs
        target: /tmp/cache
        tmpfs: { size: 1000000000 }
    ports: ["8971:8971", "8555:8555/tcp", "8555:8555/udp"]
    environment:
      RELEASE: ${RELEASE}
