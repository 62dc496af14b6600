import { z } from 'zod';
import { hashSecret } from '../access/secrets.js';
import { AgentId } from '../agents/fields.js';
import { LabelPairs } from '../agents/labels.js';
import { OUTPUT_BYTES } from '../client/wire.js';
import { Refusal } from '../support/errors.js';
import { Name } from '../support/fields.js';
import { SECOND, toSeconds } from '../support/time.js';
import type { Thresholds } from '../time/watched-time.js';
import type { Credential } from './identities.js';
import type { Receipt } from './ingest.js';

/** What goes with an enrolment key, in the query of a ping or of a WebSocket. */
export const EnrolmentQuery = z.object({
  id: AgentId.optional().describe('The agent that an enrolment key sends heartbeats for.'),
  create: z.enum(['1', 'true', '0', 'false']).optional().describe('1 registers the agent if it is new.'),
  name: Name.optional().describe("A new agent's name."),
  label: LabelPairs.optional().describe("A new agent's label as name=value; repeat it for several."),
});

/** With an id the secret is an enrolment key, and without one an agent's token. */
export function credentialOf(
  secret: string,
  { id, name, label, create }: z.output<typeof EnrolmentQuery>,
): Credential {
  const hash = hashSecret(secret);
  if (id === undefined) return { hash };
  return { hash, agent: { id, name, labels: label }, create: create === '1' || create === 'true' };
}

/** An agent learns of a lowered timeout at its next heartbeat, which must come within the default grace. */
const MAX_INTERVAL_MS = 30 * SECOND;

/** At most a third of the timeout, so that two heartbeats in a row can be lost. */
export function intervalSecondsOf({ timeoutMs }: Receipt, defaults: Thresholds): number {
  return toSeconds(Math.min(Math.ceil((timeoutMs ?? defaults.timeoutMs) / 3), MAX_INTERVAL_MS));
}

/** The headers of every answer to a ping, as alternating names and values. */
export const PING_HEADERS = [
  'cache-control',
  'no-store',
  'access-control-allow-origin',
  '*',
  'ping-body-limit',
  String(OUTPUT_BYTES),
];

export const SIGNAL_SUFFIX = /^(start|fail|log|goodbye|\d{1,9})$/;

export function answerTo(
  credential: Credential,
  receipt: Receipt | undefined,
  defaults: Thresholds,
): { status: 200 | 201; body: string; interval: number } {
  if (!receipt) {
    const hint = credential.agent ? 'key or agent. Add ?create=1 to enrol a new agent' : 'token';
    // Version 0.1.0 of the SDK recognises this refusal by its first word.
    throw new Refusal('unknown_credential', `Unknown ${hint}.`);
  }
  const interval = intervalSecondsOf(receipt, defaults);
  return receipt.created ? { status: 201, body: 'Created', interval } : { status: 200, body: 'OK', interval };
}
