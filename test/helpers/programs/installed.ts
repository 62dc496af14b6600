import { existsSync, readdirSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';

const DEBIAN_POSTGRES = '/usr/lib/postgresql';
const CONDA_PROGRAMS = join(homedir(), '.cache/stillhere-test-programs/bin');

/** The command that installs each program the tests use. */
export const INSTALL = {
  initdb: 'sudo apt-get install postgresql',
  promtool: 'sudo apt-get install prometheus',
  pgbouncer: 'sudo apt-get install pgbouncer',
  prlimit: 'sudo apt-get install util-linux',
  nginx: 'sudo apt-get install nginx-light',
  chromium: 'sudo apt-get install chromium',
  curl: 'sudo apt-get install curl',
  python3: 'sudo apt-get install python3',
  'systemd-analyze': 'sudo apt-get install systemd',
  'systemd-socket-activate': 'sudo apt-get install systemd',
  openssl: 'sudo apt-get install openssl',
  'prometheus-alertmanager': 'sudo apt-get install prometheus-alertmanager',
  borgmatic: 'sudo apt-get install borgmatic',
  borg: 'sudo apt-get install borgbackup',
  ntfy: 'scripts/install-test-programs.sh',
  mailpit: 'scripts/install-test-programs.sh',
};

export type Program = keyof typeof INSTALL;

function findProgram(name: Program) {
  const postgres = existsSync(DEBIAN_POSTGRES) ? readdirSync(DEBIAN_POSTGRES).toSorted().toReversed() : [];
  const folders = [
    CONDA_PROGRAMS,
    ...(process.env.PATH ?? '').split(delimiter),
    '/usr/sbin',
    ...postgres.map((version) => join(DEBIAN_POSTGRES, version, 'bin')),
  ];
  return folders.map((folder) => join(folder, name)).find((path) => existsSync(path));
}

export function lacks(...names: Program[]) {
  return names.some((name) => !findProgram(name));
}

export function requireProgram(name: Program) {
  const path = findProgram(name);
  if (!path) throw new Error(`${name} is missing. Install it with: ${INSTALL[name]}`);
  return path;
}
