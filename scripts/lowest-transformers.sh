#!/usr/bin/env bash
# Runs the kernel's tests of models with the lowest transformers that it allows, laid over .venv, which stays as it is.
set -euo pipefail
cd "$(dirname "$0")/.."

lowest=$(sed -n 's/^transformers>=\([0-9.]*\).*/\1/p' kernel/requirements.txt)
packages=$(mktemp -d)
trap 'rm -rf "$packages"' EXIT
# torch is no dependency of transformers, so this is small.
.venv/bin/python -m pip install --quiet --no-compile --no-warn-conflicts --target "$packages" "transformers==$lowest"

export PYTHONPATH="$packages"
.venv/bin/python -c "import transformers; print('transformers', transformers.__version__)"
# A newer huggingface_hub in .venv names a plugin that the older one lacks.
PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 .venv/bin/python -m pytest -q kernel/tests/test_{models,supports_packing,tuned}.py "$@"
