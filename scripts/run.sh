#!/bin/sh
# Installs the npm packages if they are missing or stale, then runs the given script.
set -eu
cd "$(dirname "$0")/.."
if [ ! -f node_modules/.package-lock.json ] || [ package-lock.json -nt node_modules/.package-lock.json ]; then
  echo "Installing npm packages" >&2
  npm ci --include=dev --ignore-scripts --loglevel=error
fi
exec node --import tsx "$@"
