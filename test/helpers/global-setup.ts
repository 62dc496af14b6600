import type { TestProject } from 'vitest/node';
import { lacksRelease, RELEASE_IS_MISSING } from '../upgrade/release.js';
import { INSTALL, lacks, type Program } from './programs/installed.js';
import { startPostgres } from './programs/postgres.js';

declare module 'vitest' {
  export interface ProvidedContext {
    postgresUrl: string;
  }
}

function isProgram(name: string): name is Program {
  return name in INSTALL;
}

export default async function setup(project: TestProject) {
  const missing = Object.keys(INSTALL)
    .filter(isProgram)
    .filter((name) => lacks(name));
  const warning = missing
    .map((name) => `the tests that need ${name}. Install it with: ${INSTALL[name]}`)
    .concat(lacksRelease() ? [RELEASE_IS_MISSING] : [])
    .map((what) => `!!! SKIPPED: ${what}`)
    .join('\n');
  if (warning && process.env.CI) throw new Error(warning);
  const postgres = lacks('initdb') ? undefined : await startPostgres();
  project.provide('postgresUrl', postgres?.url ?? '');
  return async () => {
    await postgres?.destroy();
    if (warning) console.warn(warning);
  };
}
