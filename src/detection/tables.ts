import type { Generated } from 'kysely';
import type { Labels } from '../agents/labels.js';
import type { ColumnsOf } from '../db/fields.js';
import type { Json } from '../db/json.js';
import type { Doubt } from './detectors/doubt.js';
import type { POOL_FIELDS } from './pools/pools.js';

declare module '../db/schema.js' {
  interface Schema {
    agent_offline_alerts: EpisodeTable;
    agent_runs: { agentKey: number; runId: string; startedAt: number };
    agent_events: JobEventTable;
    stillhere_pools: PoolTable;
  }
}

export const END_REASONS = ['heartbeat', 'unregistered'] as const;
export type EndReason = (typeof END_REASONS)[number];

export const EPISODE_REASONS = [
  'silence',
  'never_seen',
  'missed_run',
  'overrun',
  'failure',
  'pool_below_minimum',
] as const;
export type EpisodeReason = (typeof EPISODE_REASONS)[number];

export interface EpisodeTable {
  seq: Generated<number>;
  id: string;
  project: string;
  /** Its subject is an agent or a pool, so exactly one of these is set. */
  agentKey: number | null;
  poolKey: number | null;
  agentId: string;
  agentName: string;
  labels: Json<Labels>;
  lastSeen: number;
  timeoutMs: number;
  graceMs: number;
  silentMs: number;
  /** The total of the gaps in the silence; null if it had none. */
  gapMs: number | null;
  openedAt: number;
  endedAt: number | null;
  endReason: EndReason | null;

  reason: EpisodeReason;
  detail: string | null;
  since: number;
  /** When a failure was first reported in it, which can be after it began for another reason. */
  failedAt: number | null;
  /** When the latest further failure was reported. */
  lastFailedAt: number | null;
  /** What further failures said, where it was different. */
  laterDetails: Generated<Json<string[]>>;
  doubt: Json<Doubt> | null;
}

export const SIGNALS = ['start', 'success', 'failure', 'log'] as const;
export type SignalKind = (typeof SIGNALS)[number];

/** The last few signals of each job. */
interface JobEventTable {
  agentKey: number;
  number: number;
  kind: SignalKind;
  runId: string | null;
  at: number;
  exitCode: number | null;
  durationMs: number | null;
  output: string | null;
  detail: string | null;
}

export interface PoolTable extends ColumnsOf<typeof POOL_FIELDS> {
  key: Generated<number>;
  id: string;
  project: string;
  /** As last counted. */
  alive: number;
  /** Members that have beaten and have not been removed, dead or alive. */
  registered: number;
  /** The highest key among those, which tells members that have left from members that have come. */
  newestKey: number;
  /** Dead members that the sweep has removed since the last count. */
  cleared: number;
  /** Members that were cleared while it was not healthy, and that its size still counts. */
  forgotten: number;
  /** Its size, for when none is set. */
  learnt: number;
  /** What that was before the latest run of goodbyes, and the steady time of the last of them. */
  shrunkFrom: number;
  shrunkAt: number;
  levels: Json<Level[]>;
  healthySince: number | null;
  /** When it first reached its minimum. */
  armedAt: number | null;
  belowSince: number | null;
  /** The anchor of its open episode. */
  downAt: number | null;
}

/** At least this many members have been alive ever since that steady time. */
export type Level = [alive: number, since: number];
