import { createCipheriv, createDecipheriv, createHmac, hkdfSync, randomBytes } from 'node:crypto';
import { Refusal } from './errors.js';

interface Keys {
  signing: Buffer;
  encryption: Buffer;
}

const CIPHER = 'aes-256-gcm';

function derive(secret: string, purpose: string, bytes: number): Buffer {
  return Buffer.from(hkdfSync('sha256', secret, 'stillhere', purpose, bytes));
}

function keyIdOf(secret: string): string {
  return derive(secret, 'key id', 6).toString('hex');
}

/** The keys derived from the instance's secrets. The first secret writes; all of them read. */
export class Keyring {
  readonly currentId: string;
  readonly #keys = new Map<string, Keys>();

  constructor(current: string, previous: readonly string[] = []) {
    this.currentId = keyIdOf(current);
    for (const secret of [current, ...previous]) {
      this.#keys.set(keyIdOf(secret), {
        signing: derive(secret, 'audit', 32),
        encryption: derive(secret, 'encryption', 32),
      });
    }
  }

  has(keyId: string): boolean {
    return this.#keys.has(keyId);
  }

  sign(keyId: string, fields: readonly (string | number | null)[]): string {
    return createHmac('sha256', this.#get(keyId).signing).update(JSON.stringify(fields)).digest('base64url');
  }

  encrypt(text: string): string {
    const nonce = randomBytes(12);
    const cipher = createCipheriv(CIPHER, this.#get(this.currentId).encryption, nonce);
    const sealed = Buffer.concat([cipher.update(text, 'utf8'), cipher.final()]);
    const parts = [nonce, cipher.getAuthTag(), sealed].map((part) => part.toString('base64url'));
    return [this.currentId, ...parts].join('.');
  }

  decrypt(stored: string): string {
    const [keyId = '', nonce = '', tag = '', sealed = ''] = stored.split('.');
    const decipher = createDecipheriv(CIPHER, this.#get(keyId).encryption, Buffer.from(nonce, 'base64url'), {
      authTagLength: 16,
    });
    decipher.setAuthTag(Buffer.from(tag, 'base64url'));
    return Buffer.concat([decipher.update(sealed, 'base64url'), decipher.final()]).toString('utf8');
  }

  isCurrent(stored: string): boolean {
    return stored.startsWith(`${this.currentId}.`);
  }

  /** Throws unless one of the secrets gives this key. */
  require(keyId: string): void {
    this.#get(keyId);
  }

  #get(keyId: string): Keys {
    const keys = this.#keys.get(keyId);
    if (keys) return keys;
    throw new Refusal(
      'unavailable',
      `STILLHERE_SECRET is not the secret that this database was written with (key ${keyId}). ` +
        'Use that secret, or list it in STILLHERE_PREVIOUS_SECRETS to rotate.',
    );
  }
}
