#!/usr/bin/env bash
# Installs the package outside the checkout, and checks that it serves, alerts and imports with types.
# It packs what `npm run build` left in dist. With --git it installs the last commit by its URL instead.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
project=$(mktemp -d)
trap 'rm -rf "$project"' EXIT
cd "$project"
echo '{ "type": "module", "allowScripts": { "better-sqlite3": true } }' >package.json

if [[ ${1-} == --git ]]; then
  npm install "git+file://$checkout"
else
  npm pack --silent --ignore-scripts "$checkout" >/dev/null
  if tar -tzf stillhere-*.tgz | grep -Ev '^package/(dist/|(package\.json|stillhere\.schema\.json|README\.md|LICENSE)$)'; then
    echo 'The tarball holds these files, which are not the built product.' >&2
    exit 1
  fi
  # The checkout's own SQLite binding, since compiling it again would take minutes.
  sqlite=$checkout/node_modules/better-sqlite3
  npm install --ignore-scripts --prefer-offline ./stillhere-*.tgz "better-sqlite3@$(node -p "require('$sqlite/package.json').version")"
  [[ ! -d $sqlite/build ]] || cp -r "$sqlite/build" node_modules/better-sqlite3/
fi

cp "$checkout/test/fixtures/consumer.mts" .
"$checkout/node_modules/.bin/tsc" --strict --module nodenext --target es2023 --lib esnext --types node consumer.mts
node consumer.mjs
