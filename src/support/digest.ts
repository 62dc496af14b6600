import { createHash } from 'node:crypto';

/** A short stand-in for a value, to compare it by later. It is no signature. */
export function digestOf(value: unknown): string {
  return createHash('sha256').update(JSON.stringify(value)).digest('base64url').slice(0, 12);
}
