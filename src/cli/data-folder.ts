import { randomBytes } from 'node:crypto';
import {
  existsSync,
  lchownSync,
  linkSync,
  mkdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { codeOf, Refusal } from '../support/errors.js';

type FileName = 'secret' | 'admin-token' | 'url';

export function randomSecret(): string {
  return randomBytes(32).toString('hex');
}

/** The owner-only folder that holds the secret, the CLI's token and the server's address. */
export class DataFolder {
  constructor(readonly path: string) {}

  create(): void {
    try {
      mkdirSync(this.path, { recursive: true, mode: 0o700 });
    } catch (error) {
      throw this.#unusable(error);
    }
  }

  pathOf(name: FileName): string {
    return join(this.path, name);
  }

  /** The file's lines that are not empty; none if there is no such file. */
  read(name: FileName): string[] {
    if (!existsSync(this.pathOf(name))) return [];
    const lines = readFileSync(this.pathOf(name), 'utf8').split('\n');
    return lines.map((line) => line.trim()).filter(Boolean);
  }

  /** Creates the file with a random value unless it exists. Processes that race all get the same value. */
  ensure(name: FileName): void {
    if (existsSync(this.pathOf(name))) return;
    this.#publish(name, [randomSecret()], (draft, path) => {
      try {
        linkSync(draft, path);
      } catch (error) {
        if (codeOf(error) !== 'EEXIST') throw error;
      }
    });
  }

  replace(name: FileName, lines: string[]): void {
    this.#publish(name, lines, renameSync);
  }

  /** When run as root, gives a file to the folder's owner; otherwise the server could not read it. */
  giveToOwner(file: string): void {
    if (process.geteuid?.() !== 0) return;
    const { uid, gid } = statSync(this.path);
    if (uid !== 0) lchownSync(file, uid, gid);
  }

  /** A crash must never leave half a secret, so a file appears whole or not at all. */
  #publish(name: FileName, lines: string[], move: (draft: string, path: string) => void): void {
    this.create();
    const draft = `${this.pathOf(name)}.${randomBytes(4).toString('hex')}`;
    try {
      writeFileSync(draft, `${lines.join('\n')}\n`, { mode: 0o600, flush: true });
      this.giveToOwner(draft);
      move(draft, this.pathOf(name));
    } catch (error) {
      throw this.#unusable(error);
    } finally {
      rmSync(draft, { force: true });
    }
  }

  #unusable(error: unknown): Refusal {
    return new Refusal(
      'unavailable',
      `STILLHERE_DATA_DIR: cannot write to ${this.path} (${codeOf(error)}). Set it to a folder that this user may write to.`,
    );
  }
}
