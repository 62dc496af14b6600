#!/usr/bin/env bash
# Installs the package outside the checkout, and checks that it serves, alerts and imports with types.
# It packs what `npm run build` left in dist. With --git it installs the last commit by its URL instead.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
project=$(mktemp -d)
trap 'rm -rf "$project"' EXIT
cd "$project"
echo '{ "type": "module" }' >package.json

if [[ ${1-} == --git ]]; then
  npm install "git+file://$checkout"
else
  npm pack --silent --ignore-scripts "$checkout" >/dev/null
  if tar -tzf stillhere-*.tgz | grep -Ev '^package/(dist/|(package\.json|stillhere\.schema\.json|README\.md|LICENSE)$)'; then
    echo 'The tarball holds these files, which are not the built product.' >&2
    exit 1
  fi
  npm install --prefer-offline ./stillhere-*.tgz
fi

cp "$checkout/test/fixtures/consumer.mts" .
"$checkout/node_modules/.bin/tsc" --strict --module nodenext --target es2025 --lib esnext --types node consumer.mts
node consumer.mjs
