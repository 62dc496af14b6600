import { isUtf8 } from 'node:buffer';
import { createReadStream } from 'node:fs';
import { stringify } from 'yaml';
import { MAX_CONFIG_BYTES, TOO_LARGE } from '../../config/limits.js';
import { chunks } from '../../support/collections.js';
import { codeOf, messageOf, Refusal } from '../../support/errors.js';
import type { Environment } from '../environment.js';
import { ConfigFile, escapeVariables } from './yaml.js';

async function readBytes(path: string): Promise<Buffer> {
  const parts: Buffer[] = [];
  let size = 0;
  const stream: AsyncIterable<Buffer> = path === '-' ? process.stdin : createReadStream(path);
  for await (const part of stream) {
    size += part.length;
    if (size > MAX_CONFIG_BYTES) throw new Error(TOO_LARGE);
    parts.push(part);
  }
  return Buffer.concat(parts);
}

export async function readConfigFile(path: string, env: Environment): Promise<ConfigFile> {
  const name = path === '-' ? 'standard input' : path;
  const bytes = await readBytes(path).catch((error: unknown) => {
    throw new Refusal(
      'invalid',
      `${name}: ${codeOf(error) === 'ENOENT' ? 'there is no such file' : messageOf(error)}`,
    );
  });
  if (!isUtf8(bytes) || bytes.includes(0))
    throw new Refusal(
      'invalid',
      `${name}: must be saved as UTF-8, not as UTF-16 ("Unicode") or a Windows code page`,
    );
  return new ConfigFile(name, new TextDecoder().decode(bytes).replaceAll(/\r\n?/g, '\n'), env);
}

const HEADER = '# Secrets are left out, and keep their stored values when this file is applied.\n';

const ENTRIES_PER_PIECE = 1000;

export function formatConfig(config: Record<string, unknown[]>, asJson = false): string {
  const escape = (_name: unknown, value: unknown): unknown =>
    typeof value === 'string' ? escapeVariables(value) : value;
  if (asJson) return `${JSON.stringify(config, escape, 2)}\n`;
  const options = { aliasDuplicateObjects: false, lineWidth: 0, blockQuote: false };
  const pieces = [HEADER];
  // Writing takes many times the text's size in memory, so a long list is written in pieces.
  for (const [section, entries] of Object.entries(config)) {
    pieces.push(entries.length > 0 ? `${section}:\n` : `${section}: []\n`);
    for (const some of chunks(entries, ENTRIES_PER_PIECE))
      pieces.push(stringify({ [section]: some }, escape, options).slice(`${section}:\n`.length));
  }
  return pieces.join('');
}
