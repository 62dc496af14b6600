import type { ClientRequest } from 'node:http';
import type { Credential } from './options.js';

/** Where a heartbeat goes, and for whom. */
export interface Target extends Credential {
  server: URL;
  /** Register the agent if it is new. */
  create: boolean;
  /** How long the sender waits for an answer. */
  answerTimeoutMs: number;
}

export const MAX_ANSWER_BYTES = 16_384;
/** The server keeps this much of the end of a ping's body. */
export const OUTPUT_BYTES = 10_000;
export const PROBLEM_TYPE_PREFIX = 'urn:stillhere:problem:';

/** A server's address for messages, without any user name and password. */
export function nameOf(server: URL): string {
  return server.origin + server.pathname.slice(0, -1);
}

export function urlOf({ server, enrolment, create }: Target, path: string): URL {
  const url = new URL(path, server);
  // The id goes in the query, because a proxy may decode a path and so break an id that holds a slash.
  if (enrolment) url.searchParams.set('id', enrolment.id);
  if (!enrolment || !create) return url;
  url.searchParams.set('create', '1');
  if (enrolment.name !== undefined) url.searchParams.set('name', enrolment.name);
  for (const label of enrolment.labels) url.searchParams.append('label', label);
  return url;
}

/** Undefined if there is no interval, which tells a captive portal's answer from Stillhere's. */
export function intervalMsOf(seconds: unknown): number | undefined {
  return Number(seconds) > 0 ? Number(seconds) * 1000 : undefined;
}

/** Reads one field of a JSON object, from a peer that may send anything. */
export function fieldOf(json: string, name: string): unknown {
  try {
    return JSON.parse(json)[name];
  } catch {
    return undefined;
  }
}

/** Sends a request whose socket does not keep the process alive. */
export function sendUnreferenced(request: ClientRequest, body?: Buffer | string): void {
  // Trying a host's next address replaces the socket's handle, so unref it again once it has connected.
  request.on('socket', (socket) => socket.unref().once('connect', () => socket.unref()));
  request.end(body);
}

/**
 * Node gives each of a host's addresses but the last only 250 ms to answer. A distant host needs longer, and where its
 * last address is an IPv6 one that does not work, every connection would fail. This allows for one lost packet too.
 */
export const PATIENT_HANDSHAKE = { autoSelectFamilyAttemptTimeout: 2000 };

/** The same, leaving half of the time to the other addresses in case the first is a dead end. */
export function handshakeWithin(limitMs: number): typeof PATIENT_HANDSHAKE {
  const patienceMs = Math.min(PATIENT_HANDSHAKE.autoSelectFamilyAttemptTimeout, Math.ceil(limitMs / 2));
  return { autoSelectFamilyAttemptTimeout: patienceMs };
}
