import { z } from 'zod';
import { AgentId } from '../../agents/fields.js';
import { LabelPairs } from '../../agents/labels.js';
import { Refusal } from '../../support/errors.js';
import { describeIssues, Name } from '../../support/fields.js';
import type { Credential } from '../identities.js';
import type { Address } from './address.js';
import { Query } from './query.js';

/** What goes with an enrolment key, in the query of a ping or of a WebSocket. */
export const ENROLMENT_PARAMETERS = {
  id: z.string().describe('The agent that an enrolment key sends heartbeats for.'),
  create: z.stringbool('must be 1 or 0').describe('1 registers the agent if it is new.'),
  name: z.string().describe("A new agent's name."),
  label: z
    .string()
    .includes('=', 'must look like name=value')
    .describe("A new agent's label as name=value; repeat it for several."),
};

/** Nearly every id is like this, and checking it by the schema would slow every heartbeat. */
const PLAIN_ID = /^\w[\w.:@-]{0,199}$/;

export function idFault(id: string): Refusal | undefined {
  const error = PLAIN_ID.test(id) ? undefined : AgentId.safeParse(id).error;
  return error && new Refusal('invalid', describeIssues(error, 'id'));
}

const Profile = z.object({ name: Name.optional(), label: LabelPairs.optional() });

/** A faulty name or label stops an enrolment, since labels decide who is paged. It stops no agent that is enrolled. */
export function keyCredentialOf(hash: string, id: string, query: Query): Credential {
  const create = query.last('create', ENROLMENT_PARAMETERS.create);
  const name = query.last('name', ENROLMENT_PARAMETERS.name);
  const pairs = query.all('label', ENROLMENT_PARAMETERS.label);
  if (name === undefined && pairs.length === 0) return { hash, agent: { id }, create };
  const { data, error } = Profile.safeParse({ name, label: [...new Set(pairs)] });
  if (!error) return { hash, agent: { id, name, labels: data.label }, create };
  query.ignore('a name or label that is not valid');
  return { hash, agent: { id }, create, obstacle: describeIssues(error, 'query') };
}

export interface Handshake {
  credential: Credential;
  ignored: string[];
}

/** With an id, a WebSocket's secret is an enrolment key. Without one it is an agent's token. */
export function handshakeOf(hash: string, address: Address): Handshake {
  const query = new Query(address);
  const id = query.last('id', ENROLMENT_PARAMETERS.id);
  const fault = id === undefined ? undefined : idFault(id);
  if (fault) throw fault;
  const credential = id === undefined ? { hash } : keyCredentialOf(hash, id, query);
  return { credential, ignored: query.ignored };
}
