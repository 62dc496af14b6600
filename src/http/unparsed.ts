import type { Server } from 'node:http';
import { type Duplex, duplexPair } from 'node:stream';
import { codeOf } from '../support/errors.js';
import { endWithProblem, problem } from './problems.js';

export const MAX_HEADER_BYTES = 64 * 1024;

const REQUEST_LINE = /^([A-Z-]+) ([^\n]+) (HTTP\/1\.[01])\r\n/;

const PROBLEMS = new Map([
  ['ERR_HTTP_REQUEST_TIMEOUT', problem(408, 'The request did not arrive within a minute.')],
  ['HPE_HEADER_OVERFLOW', problem(431, `The URL and the headers must be at most ${MAX_HEADER_BYTES} bytes.`)],
]);

type ParseError = Error & { rawPacket?: Buffer; bytesParsed?: number };

/** The packet with its URL percent-encoded, if that is what the parser stopped at. */
function withEncodedUrl({ rawPacket, bytesParsed = Infinity }: ParseError): Buffer | undefined {
  const text = rawPacket?.toString('latin1') ?? '';
  const [line = '', method, url = '', version] = REQUEST_LINE.exec(text) ?? [];
  const encoded = url.replaceAll(/[^!-~]/g, (byte) => `%${Buffer.from(byte, 'latin1').toString('hex')}`);
  if (encoded === url || bytesParsed >= line.length) return undefined;
  return Buffer.from(
    `${method} ${encoded} ${version}\r\nConnection: close\r\n${text.slice(line.length)}`,
    'latin1',
  );
}

/** A parser that has failed takes nothing more, so the connection goes on through a new one. */
function serveAgain(http: Server, socket: Duplex & { remoteAddress?: string }, packet: Buffer): void {
  const [inner, outer] = duplexPair();
  outer.write(packet);
  socket.removeAllListeners('data').removeAllListeners('end');
  socket.on('close', () => inner.destroy());
  inner.on('close', () => socket.end(() => socket.destroy()));
  socket.pipe(outer).pipe(socket);
  http.emit('connection', Object.assign(inner, { remoteAddress: socket.remoteAddress }));
}

/**
 * Answers what Node's parser refuses. curl and wget send an accent or a space in a URL as it was typed, as in
 * `?msg=Größe`, and such a ping counts like any other.
 */
export function takeUnparsed(http: Server, error: ParseError, socket: Duplex): void {
  const packet = withEncodedUrl(error);
  if (packet) serveAgain(http, socket, packet);
  else if (!socket.writable) socket.destroy();
  else
    endWithProblem(
      socket,
      PROBLEMS.get(codeOf(error) ?? '') ??
        problem(400, 'The request is not valid HTTP. For https://, put a proxy in front.'),
    );
}
