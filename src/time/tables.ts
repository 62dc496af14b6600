import type { Generated } from 'kysely';

declare module '../db/schema.js' {
  interface Schema {
    stillhere_watch: WatchTable;
    stillhere_gaps: GapTable;
    stillhere_replicas: ReplicaTable;
  }
}

/** A single row. */
export interface WatchTable {
  watchedUntil: number;
  /** The sum of all gaps. */
  unwatchedMs: number;
  /** Changes whenever the gaps do, so that replicas can cache them. */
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

interface ReplicaTable {
  id: string;
  address: string;
  startedAt: number;
  seenAt: number;
}
