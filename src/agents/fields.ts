import { z } from 'zod';
import type { Field } from '../db/fields.js';
import { FieldTable, flag, json, nullable, seconds, text } from '../db/fields.js';
import { line, Name } from '../support/fields.js';
import { Schedule, ShownSchedule } from '../support/schedule/schedule.js';
import { DAY, SECOND } from '../support/time.js';
import { Keywords, ShownKeywords } from './keywords.js';
import { Labels, ShownLabels } from './labels.js';

const MAX_LIST_LENGTH = 100;
const MAX_METADATA_BYTES = 16_384;
const MAX_METADATA_DEPTH = 16;
export const MAX_THRESHOLD_SECONDS = (400 * DAY) / SECOND;

export const AgentId = Name.refine((id) => id === id.trim(), 'must not start or end with a space').refine(
  (id) => id !== '.' && id !== '..',
  'must not be "." or "..", which a URL cannot carry',
);

const STATUSES = ['STARTING', 'RUNNING', 'SUSPENDED', 'STOPPING', 'STOPPED', 'ERROR', 'CRASHED'] as const;
export type StoredStatus = (typeof STATUSES)[number];

export const Status = z.enum(STATUSES);
export const ReadStatus = z.enum([...STATUSES, 'UNKNOWN']);
export type ReadStatus = z.output<typeof ReadStatus>;

function metadataFault(value: unknown, depth: number): string | undefined {
  if (typeof value === 'string') return value.includes('\0') ? 'must not contain NUL' : undefined;
  if (typeof value === 'bigint') return 'must hold only JSON values';
  if (typeof value !== 'object' || value === null) return undefined;
  if (depth > MAX_METADATA_DEPTH) return `must be nested at most ${MAX_METADATA_DEPTH} deep`;
  for (const [name, inner] of Object.entries(value)) {
    const fault = metadataFault(name, depth) ?? metadataFault(inner, depth + 1);
    if (fault) return fault;
  }
  return undefined;
}

const Metadata = z.record(z.string(), z.unknown()).superRefine((metadata, context) => {
  const fault = metadataFault(metadata, 1);
  if (fault) context.addIssue(fault);
  else if (Buffer.byteLength(JSON.stringify(metadata)) > MAX_METADATA_BYTES) {
    context.addIssue(`must be at most ${MAX_METADATA_BYTES} bytes of JSON`);
  }
});

const NameList = z.array(Name).max(MAX_LIST_LENGTH, `must have at most ${MAX_LIST_LENGTH} entries`);

export const GraceSeconds = z
  .number()
  .min(0, 'must not be negative')
  .max(MAX_THRESHOLD_SECONDS, `must be at most ${MAX_THRESHOLD_SECONDS} (400 days)`);
export const TimeoutSeconds = GraceSeconds.min(0.001, 'must be at least 0.001');

/** Every heartbeat rewrites this row, so it holds only what ingest and the sweep read. */
const HOT = { table: 'agents' } as const;
const DETAIL = { table: 'agent_details' } as const;

/** A new field needs a row here and a migration for its column. A null timeout or grace means the server's default. */
export const AGENT_FIELDS = new FieldTable({
  name: { ...DETAIL, ...text('name'), schema: Name.optional() },
  type: { ...DETAIL, ...nullable(text('type')), schema: Name.nullish() },
  labels: { ...DETAIL, ...json('labels', ShownLabels), default: {}, schema: Labels.optional() },
  capabilities: {
    ...DETAIL,
    ...json('capabilities', z.array(z.string())),
    default: [],
    schema: NameList.optional(),
  },
  adapters: { ...DETAIL, ...json('adapters', z.array(z.string())), default: [], schema: NameList.optional() },
  endpoint: { ...DETAIL, ...nullable(text('endpoint')), schema: line(2048).nullish() },
  metadata: {
    ...DETAIL,
    ...json('metadata', z.record(z.string(), z.unknown())),
    default: {},
    schema: Metadata.optional(),
  },
  timeoutSeconds: { ...HOT, ...nullable(seconds('timeoutMs')), schema: TimeoutSeconds.nullish() },
  graceSeconds: { ...HOT, ...nullable(seconds('graceMs')), schema: GraceSeconds.nullish() },
  schedule: {
    ...HOT,
    ...nullable(json('schedule', ShownSchedule)),
    schema: Schedule.nullish().describe('Makes it a job, due at these times instead of within a timeout.'),
  },
  maxRunSeconds: {
    ...HOT,
    ...nullable(seconds('maxRunMs')),
    schema: TimeoutSeconds.nullish().describe(
      'How long a run that reported its start may take; its own grace by default, or else an hour.',
    ),
  },
  minRunSeconds: {
    ...HOT,
    ...nullable(seconds('minRunMs')),
    schema: TimeoutSeconds.nullish().describe('A success that comes sooner after its start is a failure.'),
  },
  keywords: {
    ...HOT,
    ...nullable(json('keywords', ShownKeywords)),
    schema: Keywords.nullish().describe(
      "Texts in a ping's body that say what it means, in their letter case.",
    ),
  },
  firstContactSeconds: {
    ...HOT,
    ...nullable(seconds('firstContactMs')),
    schema: TimeoutSeconds.nullish().describe(
      'Pages if there is no first heartbeat this long after it was added.',
    ),
  },
  waitForFirstRun: {
    ...HOT,
    ...flag('waitForFirstRun'),
    default: false,
    schema: z.boolean().optional().describe('A job that has never run does not page for a missed slot.'),
  },
  stableSeconds: {
    ...DETAIL,
    ...nullable(seconds('stableMs')),
    schema: TimeoutSeconds.nullish().describe(
      'People hear that it is back only once it has stayed up this long.',
    ),
  },
  // `parents.ts` stores the parent's key, and `selectAgents` turns that back into its id.
  parent: {
    table: 'neither',
    ...nullable(text('parent')),
    schema: AgentId.nullish().describe('The id of an agent whose outage explains its own.'),
  },
  ephemeral: {
    ...HOT,
    ...flag('ephemeral'),
    default: false,
    schema: z.boolean().optional().describe('A goodbye removes it, and so does being down for long.'),
  },
  postOnly: {
    ...HOT,
    ...flag('postOnly'),
    default: false,
    schema: z
      .boolean()
      .optional()
      .describe('Pings by other methods are ignored, so link previews do not count.'),
  },
} satisfies Record<string, Field & { table: string }>);
export const HOT_FIELDS = AGENT_FIELDS.storedIn('agents');
export const DETAIL_FIELDS = AGENT_FIELDS.storedIn('agent_details');

/** The fields that decide what a ping means. Replicas cache them with the agent's credential. */
export const PING_RULES = ['postOnly', 'keywords', 'minRunMs'] as const;

/** Names the settings of an agent that have no effect beside its others. */
export function idleSettingsOf(agent: AgentChanges): string[] {
  return [
    agent.schedule && agent.timeoutSeconds && 'its timeout, since it has a schedule',
    !agent.schedule && agent.waitForFirstRun && 'the wait for its first run, since it has no schedule',
  ].filter((setting) => typeof setting === 'string');
}

/** These may hold secrets, so their values stay out of diffs and the audit log. */
export const CONCEALED_FIELDS = ['metadata', 'endpoint', 'token'];

/** A field that is left out keeps its value. */
export const AgentChanges = z.strictObject({ ...AGENT_FIELDS.schemas, status: Status.optional() });
export type AgentChanges = z.output<typeof AgentChanges>;

export const NewAgent = z.strictObject({ id: AgentId, ...AgentChanges.shape });
export type NewAgent = z.output<typeof NewAgent>;

/** What an agent is, apart from how it is doing. */
export const AgentProfile = z.object({ id: z.string(), ...AGENT_FIELDS.shown });
export type AgentProfile = z.output<typeof AgentProfile>;

export interface AgentRef {
  project: string;
  id: string;
}
