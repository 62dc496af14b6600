import { isUtf8 } from 'node:buffer';
import { Readable } from 'node:stream';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { Refusal } from '../support/errors.js';
import { excessOf, type JsonLimits } from '../support/json-limits.js';
import type { Api } from './api.js';

/** Bodies are gathered as bytes, which are outside the heap, so that many uploads at once cannot fill it. */
export function acceptJsonOnly(
  api: Api,
  read: (request: FastifyRequest, body: Buffer) => Promise<unknown>,
): void {
  api.removeAllContentTypeParsers();
  api.addContentTypeParser('application/json', { parseAs: 'buffer' }, read);
}

export async function parseJson(request: FastifyRequest, body: Buffer, limits: JsonLimits): Promise<unknown> {
  // Many clients name a content type on every request, even one with no body.
  if (body.length === 0) return undefined;
  const fault = isUtf8(body) ? excessOf(body, limits) : 'must be UTF-8';
  if (fault) throw new Refusal('invalid', `body: ${fault}`);
  const parse = request.server.getDefaultJsonParser('error', 'ignore');
  return new Promise((resolve, reject) => {
    void parse(request, body.toString(), (error, json) => (error ? reject(error) : resolve(json)));
  });
}

/** Sends an answer that is JSON already, in pieces that are outside the heap. */
export function sendJson(reply: FastifyReply, pieces: Buffer[]): FastifyReply {
  return reply.type('application/json; charset=utf-8').send(Readable.from(pieces));
}
