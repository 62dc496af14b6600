#!/usr/bin/env bash
# Installs the real programs that the tests run against, on Debian or Ubuntu.
set -euo pipefail

packages=(python3 curl postgresql pgbouncer prometheus nginx-light chromium systemd openssl prometheus-alertmanager borgmatic borgbackup)

missing=()
for package in "${packages[@]}"; do
  dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
done
if ((${#missing[@]} > 0)); then
  sudo=()
  ((EUID == 0)) || sudo=(sudo)
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
fi

conda_programs=$HOME/.cache/stillhere-test-programs
if [[ ! -x $conda_programs/bin/ntfy || ! -x $conda_programs/bin/mailpit ]]; then
  if ! command -v micromamba >/dev/null; then
    echo 'ntfy and mailpit need micromamba. Install it as https://mamba.readthedocs.io describes, then run this again.' >&2
    exit 1
  fi
  micromamba create -y -q -p "$conda_programs" -c conda-forge ntfy mailpit
fi
