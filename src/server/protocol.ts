import { z } from 'zod';
import { hashSecret } from '../access/secrets.js';
import type { Thresholds } from '../detection/silence.js';
import { LabelPairs } from '../directory/agent.js';
import { Name } from '../support/fields.js';
import { toSeconds } from '../support/time.js';
import type { Beat, Credential } from './ingest.js';

/** What goes with an enrolment key, in the query of a ping or of a WebSocket. */
export const EnrolmentQuery = z.object({
  create: z.enum(['1', 'true', '0', 'false']).optional().describe('1 registers the agent if it is new.'),
  name: Name.optional().describe("A new agent's name."),
  label: LabelPairs.optional().describe("A new agent's label as name=value; repeat it for several."),
});

export function enrolmentCredential(
  key: string,
  id: string,
  query: z.output<typeof EnrolmentQuery>,
): Credential {
  return {
    hash: hashSecret(key),
    agent: { id, name: query.name, labels: query.label },
    create: query.create === '1' || query.create === 'true',
  };
}

/** A third of the timeout, so that two beats in a row can be lost. */
export function intervalSecondsOf({ timeoutMs }: Beat, defaults: Thresholds): number {
  return toSeconds(Math.ceil((timeoutMs ?? defaults.timeoutMs) / 3));
}
