import type { Generated } from 'kysely';
import type { Json } from '../db/json.js';
import type { Schedule } from '../support/cron.js';
import type { Labels } from './labels.js';

declare module '../db/schema.js' {
  interface Schema {
    stillhere_projects: ProjectTable;
    agents: AgentTable;
    stillhere_credential_version: { version: number };
    agent_details: AgentDetailTable;
    agent_tags: AgentTagTable;
  }
}

export const STATUSES = [
  'STARTING',
  'RUNNING',
  'SUSPENDED',
  'STOPPING',
  'STOPPED',
  'ERROR',
  'CRASHED',
] as const;
export type StoredStatus = (typeof STATUSES)[number];

export interface ProjectTable {
  id: string;
  name: string;
  createdAt: number;
  /** Set while the kill switch holds the project's rules. */
  rulesStoppedAt: number | null;
}

/**
 * Narrow, because every heartbeat rewrites a row. The three marks each hold a past value of
 * `lastSeen`, and apply only while they equal it, so a heartbeat lifts them without writing them.
 */
export interface AgentTable {
  /** Never reused, unlike `id`. */
  key: Generated<number>;
  project: string;
  id: string;
  status: StoredStatus;
  lastSeen: number;
  /** Mark: registered, with no heartbeat yet. */
  newAt: number | null;
  /** Mark: its newest connection closed. */
  closedAt: number | null;
  /** Mark: the anchor of its open episode. */
  downAt: number | null;
  connection: number | null;
  /** Steady. No deadline falls before it, so the sweep need not look. Null during an episode, and while the patrol covers it. */
  checkAt: number | null;
  timeoutMs: number | null;
  graceMs: number | null;
  enrolledBy: number | null;
  firstContactMs: number | null;
  schedule: Json<Schedule> | null;
  /** The slot that a job owes, worked out when `lastSeen` was `slotFor`. */
  slotAt: number | null;
  slotFor: number | null;
  /** The start of its oldest open run. */
  runningSince: number | null;
  maxRunMs: number | null;
  parentKey: number | null;
  ephemeral: 1 | null;
  postOnly: 1 | null;
}

export interface AgentDetailTable {
  agentKey: number;
  /** The id and the name in lower case, for search: the engines fold only ASCII alike. */
  words: string;
  name: string;
  type: string | null;
  labels: Json<Labels>;
  capabilities: Json<string[]>;
  adapters: Json<string[]>;
  endpoint: string | null;
  metadata: Json<Record<string, unknown>>;
  stableMs: number | null;
  createdAt: number;
}

/** An index of each agent's type, labels and capabilities. */
export interface AgentTagTable {
  agentKey: number;
  name: string;
  value: string;
}
