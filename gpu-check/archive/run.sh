#!/bin/sh
# Runs the check with the Node that is packed beside it. ./run --help says how.
here=$(dirname "$0")
exec "$here/node" "$here/dist/cli/gpu-check.js" "$@"
