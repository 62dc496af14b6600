import type { Generated } from 'kysely';
import type { Labels } from '../agents/labels.js';
import type { ColumnsOf } from '../db/fields.js';
import type { Json } from '../db/json.js';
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

export const HOLD_REASONS = ['silence', 'parent', 'pool'] as const;
export type HoldReason = (typeof HOLD_REASONS)[number];

export interface EpisodeTable {
  seq: Generated<number>;
  id: string;
  project: string;
  agentKey: number;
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
  /** Null until its opening has been routed. */
  incidentSeq: number | null;
  acknowledgedAt: number | null;
  acknowledgedBy: string | null;
  reason: EpisodeReason;
  detail: string | null;
  since: number;
  /** Set while it is recorded but not announced, and kept if it ends so. */
  heldBy: HoldReason | null;
  /** Steady. When to ask whether it is still held. */
  reviewAt: number | null;
  /** The last time that its parent was known to be offline. */
  freshFrom: number | null;
  stableMs: number | null;
  /** Steady. When people are told of its end, unless the agent goes down again first. */
  settleAt: number | null;
  /** The first episode of the outage that, for people, this one is part of. */
  continues: number | null;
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
}

export interface PoolTable extends ColumnsOf<typeof POOL_FIELDS> {
  key: Generated<number>;
  id: string;
  project: string;
  /** As last counted. */
  alive: number;
  members: number;
  /** When it first reached its minimum. */
  armedAt: number | null;
  belowSince: number | null;
  /** The anchor of its open episode. */
  downAt: number | null;
}
