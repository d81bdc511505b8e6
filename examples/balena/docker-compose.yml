version: "2.1"
services:
  reader:
    build: ./reader
    devices: ["/dev/i2c-1:/dev/i2c-1"]
    volumes: ["readings:/data"]
    labels:
      io.balena.update.strategy: kill-then-download
  panel:
    image: nginx:1.27
    ports: ["80"]
volumes:
  readings:
