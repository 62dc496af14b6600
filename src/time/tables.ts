import type { Generated } from 'kysely';

declare module '../db/schema.js' {
  interface Schema {
    stillhere_watch: WatchTable;
    stillhere_gaps: GapTable;
    stillhere_excuses: ExcuseTable;
    stillhere_replicas: ReplicaTable;
  }
}

/** A single row. */
export interface WatchTable {
  watchedUntil: number;
  /** When a replica was last known to be running, whether or not it could watch. */
  runningUntil: number;
  /** The sum of the times when none was, and of the steps of the clock. */
  stoppedMs: number;
  /** The running time that could not be watched since the watch was last in good order. */
  lagMs: number;
  /** Steady. Up to when running time has been counted as watched or not, and when it last was not. */
  countedUntil: number;
  blindUntil: number;
  /** When the database was last restored from a backup. */
  restoredAt: number | null;
  /** Changes whenever the gaps or the excuses do, so that replicas can cache them. */
  gapVersion: number;
  /** The defaults in force, set by the replica that started last. Null until one has. */
  timeoutMs: number | null;
  graceMs: number | null;
  /** Agents with a lower key were last checked against longer defaults. */
  recheckBelowKey: number;
}

interface GapTable {
  seq: Generated<number>;
  startedAt: number;
  /** Before `startedAt` if the clock stepped back. */
  endedAt: number;
}

/** An agent's latest ping that arrived and was not stored. It is kept apart, since the agent's own row may be locked. */
interface ExcuseTable {
  agentKey: number;
  at: number;
}

interface ReplicaTable {
  id: string;
  address: string;
  startedAt: number;
  seenAt: number;
}
