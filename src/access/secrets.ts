import { hash, randomBytes } from 'node:crypto';

/** The prefix tells a person, or a secret scanner, what a leaked credential opens. */
export function newSecret(prefix: string): string {
  return `${prefix}_${randomBytes(24).toString('base64url')}`;
}

/** Credentials are long and random, so a fast hash protects them as well as a slow one. */
export function hashSecret(secret: string): string {
  return hash('sha256', secret, 'base64url');
}
