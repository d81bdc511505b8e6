serial:
  port: /dev/ttyACM0
network_key: !secret key
