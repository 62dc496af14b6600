import type { Generated } from 'kysely';
import type { Json } from '../json.js';
import type { Labels } from './directory.js';

export interface DetectionTables {
  agent_offline_alerts: EpisodeTable;
  stillhere_watch: WatchTable;
  stillhere_gaps: GapTable;
  stillhere_replicas: ReplicaTable;
}

export const END_REASONS = ['heartbeat', 'unregistered'] as const;
export type EndReason = (typeof END_REASONS)[number];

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
}

/** A single row. */
export interface WatchTable {
  watchedUntil: number;
  /** The sum of all gaps. */
  skippedMs: number;
  /** Changes whenever the gaps do, so that replicas can cache them. */
  gapVersion: number;
  /** The defaults in force, set by the replica that started last. Null until one has. */
  timeoutMs: number | null;
  graceMs: number | null;
  /** Agents with a lower key were last checked against longer defaults. */
  recheckBelowKey: number;
}

export interface GapTable {
  seq: Generated<number>;
  startedAt: number;
  /** Before `startedAt` if the clock stepped back. */
  endedAt: number;
}

export interface ReplicaTable {
  id: string;
  address: string;
  startedAt: number;
  seenAt: number;
}
