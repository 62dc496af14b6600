import { hash, randomBytes } from 'node:crypto';
import { z } from 'zod';

/** The prefix tells a person, or a secret scanner, what a leaked credential opens. */
export function newSecret(prefix: string): string {
  return `${prefix}_${randomBytes(24).toString('base64url')}`;
}

/** Credentials are long and random, so a fast hash protects them as well as a slow one. */
export function hashSecret(secret: string): string {
  return hash('sha256', secret, 'base64url');
}

/** A credential that scripts already use, such as a Healthchecks UUID or an Uptime Kuma push token. */
export const GivenSecret = z
  .string()
  .regex(/^[\w-]{10,200}$/, 'must be 10 to 200 letters, digits, "_" and "-"');
