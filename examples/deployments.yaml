# Every gateway runs a web server, and a sensor that starts after it.
apiVersion: drover/v1
kind: Deployment
name: telemetry
all: true
workloads:
  web:
    image: docker.io/library/busybox:1.37
    command: [httpd, -f, -h, /etc]
    podmanArgs: [--init]
  sensor:
    image: docker.io/library/busybox:1.37
    command: [sh, -c, 'while echo "reading from $SITE"; do sleep "$INTERVAL"; done']
    env:
      SITE: ${{ properties.site }}
      INTERVAL: ${{ properties.interval }}
    dependsOn: { web: running }
    podmanArgs: [--init]
---
# This deployment runs only on gateways that have a camera and at least 256 MB of memory.
apiVersion: drover/v1
kind: Deployment
name: vision
where: camera == true && drover.memory >= 256
workloads:
  detector:
    image: docker.io/library/busybox:1.37
    command: [sleep, "86400"]
    podmanArgs: [--init]
