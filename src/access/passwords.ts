import { randomBytes, scrypt, timingSafeEqual } from 'node:crypto';
import { z } from 'zod';
import { Refusal } from '../support/errors.js';

export const GivenPassword = z.string().max(256, 'must be at most 256 characters');
export const NewPassword = GivenPassword.min(12, 'must be at least 12 characters');

/** One of the scrypt settings that OWASP recommends: 32 MiB. A hash names its own, so these can grow. */
const COST = { N: 2 ** 15, r: 8, p: 3 };
const MAX_WAITING = 16;

let queue: Promise<unknown> = Promise.resolve();
let waiting = 0;

/** Hashes one password at a time, because scrypt shares Node's four threads with the DNS lookups that pages need. */
function derive(password: string, salt: Buffer, cost: typeof COST): Promise<Buffer> {
  if (waiting >= MAX_WAITING)
    throw new Refusal('too_many', 'Too many logins at once. Try again in a moment.');
  waiting++;
  const key = queue.then(
    () =>
      new Promise<Buffer>((resolve, reject) => {
        const options = { ...cost, maxmem: 256 * cost.N * cost.r };
        scrypt(password.normalize('NFKC'), salt, 32, options, (error, derived) =>
          error ? reject(error) : resolve(derived),
        );
      }),
  );
  queue = key.catch(() => {}).finally(() => waiting--);
  return key;
}

export async function hashPassword(password: string): Promise<string> {
  const salt = randomBytes(16);
  const key = await derive(password, salt, COST);
  return ['scrypt', COST.N, COST.r, COST.p, salt.toString('base64url'), key.toString('base64url')].join('$');
}

/** Takes as long with no hash as with one, so that timing does not tell which names exist. */
export async function isPassword(password: string, hash: string | null | undefined): Promise<boolean> {
  const [, N = COST.N, r = COST.r, p = COST.p, salt = '', key = ''] = hash?.split('$') ?? [];
  const derived = await derive(password, Buffer.from(salt, 'base64url'), {
    N: Number(N),
    r: Number(r),
    p: Number(p),
  });
  return key !== '' && timingSafeEqual(derived, Buffer.from(key, 'base64url'));
}
