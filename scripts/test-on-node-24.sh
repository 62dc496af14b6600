#!/usr/bin/env bash
# Runs the tests on Node 24, in a copy of a checkout that has been installed and built.
set -euo pipefail
node_24=$HOME/.cache/stillhere-node-24
[[ -x $node_24/bin/node ]] || micromamba create -y -q -p "$node_24" -c conda-forge nodejs=24
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp -a "$(dirname "$0")/../." "$copy"
cd "$copy"
# The version that npm picks for users of this Node. The lockfile's is compiled for Node 20.
npm install --no-save --ignore-scripts --engine-strict=false --loglevel=error better-sqlite3@13
PATH=$node_24/bin:$PATH
node --version
# To keep CI short, it runs only the tests of what touches Node's own APIs and the SQLite binding, and not on PostgreSQL.
node node_modules/vitest/vitest.mjs run test/{client,library,ingest,support,cli/run,http/api,db/startup,delivery/transport} \
  --exclude '**/others.test.ts' -t '^(?!.* on postgres)' "$@"
