# Three gateways. You choose the properties. Each device also reports built-in ones, such as drover.memory.
apiVersion: drover/v1
kind: Device
name: demo-1
properties: { site: berlin, interval: 10, camera: true }
---
apiVersion: drover/v1
kind: Device
name: demo-2
properties: { site: berlin, interval: 10 }
---
apiVersion: drover/v1
kind: Device
name: demo-3
properties: { site: lisbon, interval: 10 }
