# In the manner of Pi-hole.
services:
  filter:
    container_name: filter
    image: test/app:1
    hostname: filter
    ports:
      - "127.0.0.1:5353:53/tcp"
      - "127.0.0.1:5353:53/udp"
      - "8053:80/tcp"
    environment:
      TZ: Europe/Berlin
      PASSWORD: ${PASSWORD}
      RELEASE: ${RELEASE}
    volumes:
      - ./etc-filter:/data
      - ./etc-dnsmasq.d:/etc/dnsmasq.d
    cap_add: [NET_ADMIN, SYS_NICE]
    restart: unless-stopped
