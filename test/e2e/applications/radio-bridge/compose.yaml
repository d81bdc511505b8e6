# In the manner of Zigbee2MQTT.
services:
  broker:
    image: test/app:1
    restart: unless-stopped
    volumes: ["./broker-data:/broker"]
  bridge:
    image: test/app:1
    restart: unless-stopped
    depends_on: [broker]
    user: "1001:1001"
    group_add: ["20"]
    volumes:
      - ./data:/data
      - /etc/hostname:/etc/host-name:ro
    devices: ["/dev/zero:/dev/ttyACM0"]
    environment:
      - TZ=Europe/Berlin
      - RELEASE=${RELEASE}
