services:
  web:
    image: localhost/wiki
    init: true
    ports: ["127.0.0.1:3001:80"]
    volumes: ["notes:/data"]
  cache:
    image: localhost/wiki
    init: true
    command: ["/bin/busybox", "sleep", "1d"]
volumes:
  notes:
