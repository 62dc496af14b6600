import { randomBytes } from 'node:crypto';

/** A public identifier such as `ch_4f0c1e9ab27d55e0`. */
export function newId(prefix: string): string {
  return `${prefix}_${randomBytes(8).toString('hex')}`;
}
