import { execFile, spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { promisify } from 'node:util';

/** Version 0.1.0, which wrote format 1. */
const COMMIT = '33929bd82a11d1feb74bbe3503b424762f761b18';
const ROOT = fileURLToPath(new URL('../..', import.meta.url));
/** Inside node_modules, so that the release finds the checkout's dependencies. */
const CACHE = join(ROOT, 'node_modules/.cache');
const BUILD = join(CACHE, `stillhere-${COMMIT}`);

export const RELEASE_IS_MISSING = `the upgrade tests, which need commit ${COMMIT.slice(0, 7)}. Get it with: git fetch --unshallow`;

export function lacksRelease() {
  return !existsSync(BUILD) && spawnSync('git', ['cat-file', '-e', COMMIT], { cwd: ROOT }).status !== 0;
}

async function build() {
  const run = (program: string, ...args: string[]) => promisify(execFile)(program, args, { cwd: ROOT });
  mkdirSync(CACHE, { recursive: true });
  const draft = mkdtempSync(`${BUILD}-draft-`);
  try {
    const archive = join(draft, 'source.tar');
    await run('git', 'archive', '--output', archive, COMMIT, 'src', 'package.json', 'tsconfig.json');
    await run('tar', '-xf', archive, '-C', draft);
    // The release cannot be mended, so newer type definitions must not stop it from compiling.
    await run(join(ROOT, 'node_modules/.bin/tsc'), '-p', draft, '--noCheck', '--declaration', 'false');
    // The release calls functions that later versions of this package no longer have.
    mkdirSync(join(draft, 'node_modules'));
    symlinkSync(join(ROOT, 'node_modules/cookie-of-release'), join(draft, 'node_modules/cookie'));
    renameSync(draft, BUILD);
  } catch (error) {
    // The rename fails if another worker has finished first.
    if (!existsSync(BUILD)) throw error;
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
}

/** The released code, less its dashboard, compiled from this repository's history at first use. */
export async function release() {
  if (!existsSync(BUILD)) await build();
  return {
    cli: join(BUILD, 'dist/cli/main.js'),
    load: (path: string) => import(pathToFileURL(join(BUILD, 'dist', path)).href),
  };
}
