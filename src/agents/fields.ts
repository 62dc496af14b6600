import { z } from 'zod';
import { Schedule } from '../support/cron.js';
import { line, Name } from '../support/fields.js';
import { DAY, SECOND } from '../support/time.js';
import { Labels } from './labels.js';
import { STATUSES } from './tables.js';

const MAX_LIST_LENGTH = 100;
const MAX_METADATA_BYTES = 16_384;
const MAX_METADATA_DEPTH = 16;
export const MAX_THRESHOLD_SECONDS = (400 * DAY) / SECOND;

export const AgentId = Name.refine((id) => id === id.trim(), 'must not start or end with a space').refine(
  (id) => id !== '.' && id !== '..',
  'must not be "." or "..", which a URL cannot carry',
);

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

/** Null means the server's default. */
export const OwnThresholds = z.object({
  timeoutSeconds: TimeoutSeconds.nullish(),
  graceSeconds: GraceSeconds.nullish(),
});

/** A field that is left out keeps its value. */
export const AgentChanges = z.strictObject({
  name: Name.optional(),
  type: Name.nullish(),
  status: Status.optional(),
  labels: Labels.optional(),
  capabilities: NameList.optional(),
  adapters: NameList.optional(),
  endpoint: line(2048).nullish(),
  metadata: Metadata.optional(),
  ...OwnThresholds.shape,
  schedule: Schedule.nullish().describe('Makes it a job, due at these times instead of within a timeout.'),
  maxRunSeconds: TimeoutSeconds.nullish().describe(
    'How long a run that reported its start may take; its own grace by default, or else an hour.',
  ),
  firstContactSeconds: TimeoutSeconds.nullish().describe(
    'Pages if there is no first heartbeat this long after it was added.',
  ),
  stableSeconds: TimeoutSeconds.nullish().describe(
    'People hear that it is back only once it has stayed up this long.',
  ),
  parent: AgentId.nullish().describe('The id of an agent whose outage explains its own.'),
  ephemeral: z.boolean().optional().describe('A goodbye removes it, and so does being down for long.'),
  postOnly: z
    .boolean()
    .optional()
    .describe('Pings by other methods are ignored, so link previews do not count.'),
});
export type AgentChanges = z.output<typeof AgentChanges>;

export const NewAgent = z.strictObject({ id: AgentId, ...AgentChanges.shape });
export type NewAgent = z.output<typeof NewAgent>;

/** What an agent is, apart from how it is doing. */
export const AgentProfile = z.object({
  id: z.string(),
  name: z.string(),
  type: z.string().nullable(),
  labels: z.record(z.string(), z.string()),
  capabilities: z.array(z.string()),
  adapters: z.array(z.string()),
  endpoint: z.string().nullable(),
  metadata: z.record(z.string(), z.unknown()),
  timeoutSeconds: z.number().nullable(),
  graceSeconds: z.number().nullable(),
  schedule: z.object({ cron: z.string(), timeZone: z.string() }).nullable(),
  maxRunSeconds: z.number().nullable(),
  firstContactSeconds: z.number().nullable(),
  stableSeconds: z.number().nullable(),
  parent: z.string().nullable(),
  ephemeral: z.boolean(),
  postOnly: z.boolean(),
});
export type AgentProfile = z.output<typeof AgentProfile>;

export interface AgentRef {
  project: string;
  id: string;
}
