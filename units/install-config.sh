#!/bin/sh
# Installs a configuration file unless there is one already. Usage: install-config.sh SOURCE TARGET
set -eu

target=${DESTDIR:-}$2
if [ -e "$target" ] || [ -L "$target" ]; then
        echo "Keeping $target"
else
        echo "Installing $target"
        install -D -m 0644 "$1" "$target"
fi
