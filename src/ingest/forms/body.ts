import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { finished, PassThrough, type Transform } from 'node:stream';
import { MIMEType } from 'node:util';
import { constants, createBrotliDecompress, createUnzip } from 'node:zlib';
import { KEYWORD_KINDS, type Keywords, MAX_KEYWORD_LENGTH } from '../../agents/keywords.js';
import { OUTPUT_BYTES } from '../../client/wire.js';
import type { Body, Ping } from '../ping.js';
import { unescapeForm } from './address.js';

/** Only a compressed body is likely to come near this within the time that a request may take. */
const MAX_BODY_MIB = 256;

/** A character takes up to nine in a form, as in `%E2%82%AC`. */
const OVERLAP = 9 * MAX_KEYWORD_LENGTH;
const KEPT_CHARACTERS = 3 * OUTPUT_BYTES;

const FORM = 'application/x-www-form-urlencoded';

const BOM_BYTES = 3;

/** Unpacks as much as has come, and tells gzip from deflate by itself. */
const unzip = (): Transform => createUnzip({ finishFlush: constants.Z_SYNC_FLUSH });

const UNPACKERS = new Map<string, () => Transform>([
  ['identity', () => new PassThrough()],
  ['gzip', unzip],
  ['x-gzip', unzip],
  ['deflate', unzip],
  ['br', () => createBrotliDecompress()],
]);

/** What a Content-Type says, less any of it that is not valid. */
function typeOf({ headers }: IncomingMessage): { isForm: boolean; charset?: string } {
  const isForm = headers['content-type']?.toLowerCase().startsWith(FORM) ?? false;
  try {
    const label = new MIMEType(headers['content-type'] ?? '').params.get('charset');
    return { isForm, charset: new TextDecoder(label ?? undefined).encoding };
  } catch {
    return { isForm };
  }
}

function outputOf(text: string): string {
  const bytes = Buffer.from(text).subarray(-OUTPUT_BYTES);
  // The cut may fall inside a character, whose other bytes all start with the bits 10.
  const start = bytes.findIndex((byte) => byte >> 6 !== 2);
  // Neither database can store a NUL.
  return bytes.toString('utf8', start).replaceAll('\0', '\uFFFD');
}

/** Keeps the end of a text and notes its keywords, in bounded memory. */
class Scanner {
  readonly found: Body['found'] = {};
  readonly #keywords: Keywords | null;
  readonly #saysForm: boolean;
  #isForm: boolean;
  #tail = '';

  constructor(keywords: Keywords | null, saysForm: boolean) {
    this.#keywords = keywords;
    this.#saysForm = saysForm;
    this.#isForm = saysForm;
  }

  get output(): string {
    return outputOf(this.#isForm ? unescapeForm(this.#tail) : this.#tail);
  }

  add(text: string): void {
    // curl calls any body a form. A real one, such as Duplicati's, starts with a name and has no spaces.
    this.#isForm &&= !/\s/.test(text) && (this.#tail !== '' || /^[\w.-]+=/.test(text));
    const window = this.#tail.slice(-OVERLAP) + text;
    this.#tail = (this.#tail + text).slice(-KEPT_CHARACTERS);
    if (!this.#keywords) return;
    const texts = this.#saysForm ? [window, unescapeForm(window)] : [window];
    for (const kind of KEYWORD_KINDS)
      this.found[kind] ??= this.#keywords[kind].find((keyword) =>
        texts.some((each) => each.includes(keyword)),
      );
  }
}

async function read(
  request: IncomingMessage,
  received: PassThrough,
  keywords: Keywords | null,
): Promise<Body> {
  // Most agents send no body, and a server that has only those need not hold the tables of every charset.
  const { DecodeStream } = await import('encoding-sniffer');
  const { isForm, charset } = typeOf(request);
  const scanner = new Scanner(keywords, isForm);
  // Looking no further than a BOM keeps it from taking a log that quotes HTML for a page.
  const options = { transportLayerEncodingLabel: charset, defaultEncoding: 'utf-8', maxBytes: BOM_BYTES };
  const decoder = new DecodeStream(options).on('data', (text: string) => scanner.add(text));
  const unpacker = UNPACKERS.get(request.headers['content-encoding']?.toLowerCase() || 'identity')?.();
  const chunks: AsyncIterable<Buffer> = unpacker ? received.pipe(unpacker) : received;
  const ignored = unpacker ? [] : ['the Content-Encoding, which must be gzip, deflate or br'];
  let bytes = 0;
  try {
    for await (const chunk of chunks) {
      decoder.write(chunk);
      bytes += chunk.length;
      if (bytes <= MAX_BODY_MIB * 2 ** 20) continue;
      ignored.push(`the body after its first ${MAX_BODY_MIB} MiB`);
      break;
    }
  } catch {
    ignored.push('the body, which is not packed as its Content-Encoding says');
  }
  await once(decoder.end(), 'end');
  if (ignored.length === 0 && !request.complete) ignored.push('the rest of the body, which never came');
  return { output: scanner.output, found: scanner.found, ignored };
}

/** Starts to take the request's body, if it has one, and gives the means to read it. That never fails. */
export function bodyOf(request: IncomingMessage): Ping['readBody'] {
  const { headers } = request;
  if (!headers['transfer-encoding'] && (headers['content-length'] ?? '0') === '0') return undefined;
  // Node drops what a request still holds when its sender hangs up, and some do not wait for the answer.
  const received = request.pipe(new PassThrough(), { end: false });
  finished(request, () => {
    request.unpipe(received);
    received.end();
  });
  return (keywords) => read(request, received, keywords);
}
