#!/usr/bin/env bash
# Runs a command where @tensorflow/tfjs-node-gpu can be found, built against conda-forge's libtensorflow for the CPU.
# That is for machines that reach only package registries, since the package's own installer downloads from elsewhere.
set -euo pipefail
home=${GAINCHAIN_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/gainchain}/tfjs-4.22.0
package=$home/node_modules/@tensorflow/tfjs-node-gpu

if [ ! -e "$home/ready" ]; then
  command -v micromamba >/dev/null || { echo "This needs micromamba on the PATH, and a C++ compiler." >&2; exit 1; }
  rm -rf "$home"
  npm install --prefix "$home" --ignore-scripts --no-audit --no-fund @tensorflow/tfjs-node-gpu@4.22.0
  micromamba create --yes --quiet --prefix "$home/tensorflow" --channel conda-forge 'libtensorflow=2.19.*=cpu*'
  mkdir -p "$package/deps"
  ln -s "$home/tensorflow/lib" "$home/tensorflow/include" "$package/deps"
  node_home=$(node -p 'path.dirname(path.dirname(process.execPath))')
  (cd "$package" && npx --no -- node-pre-gyp install --build-from-source --nodedir="$node_home" --loglevel=error)
  touch "$home/ready"
fi >&2

# That libtensorflow needs a newer C++ library than the system's, which Node would load first.
LD_PRELOAD=$home/tensorflow/lib/libstdc++.so.6 NODE_PATH=$home/node_modules GAINCHAIN_TEST_NATIVE=1 exec "$@"
