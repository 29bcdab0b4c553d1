#!/bin/sh
# Starts as root, takes the data, and drops to a user.
set -e
chown -R 1000:1000 /data
exec setpriv --reuid=1000 --regid=1000 --clear-groups "$@"
