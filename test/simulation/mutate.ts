import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import type { Mutant } from './mutants.js';
import type { Simulate } from './run.js';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));

export function mutatedSource({ file, find, replace }: Mutant) {
  const parts = readFileSync(join(ROOT, file), 'utf8').split(find);
  if (parts.length !== 2) throw new Error(`${file} must contain this once, for a mutant to replace: ${find}`);
  return parts.join(replace);
}

/** Loads the simulation over a copy of the source that has the mutation. */
export async function loadMutant(mutant: Mutant): Promise<Simulate> {
  const copy = mkdtempSync(join(tmpdir(), 'stillhere-mutant-'));
  try {
    for (const path of ['package.json', 'src', 'test/simulation', 'test/helpers'])
      cpSync(join(ROOT, path), join(copy, path), { recursive: true });
    symlinkSync(join(ROOT, 'node_modules'), join(copy, 'node_modules'), 'junction');
    writeFileSync(join(copy, mutant.file), mutatedSource(mutant));
    return (await import(pathToFileURL(join(copy, 'test/simulation/run.ts')).href)).simulate;
  } finally {
    rmSync(copy, { recursive: true });
  }
}
