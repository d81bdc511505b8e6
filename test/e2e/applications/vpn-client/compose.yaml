# In the manner of gluetun.
services:
  vpn:
    image: test/app:1
    cap_add: [NET_ADMIN]
    sysctls: [net.ipv4.conf.all.src_valid_mark=1]
    ports: ["8888:8888/tcp"]
    environment: ["RELEASE=${RELEASE}"]
    restart: always
  downloader:
    image: test/app:1
    network_mode: service:vpn
    volumes: [/data]
    restart: always
