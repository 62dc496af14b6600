import type { Generated } from 'kysely';
import type { ColumnsOf } from '../db/fields.js';
import type { Json } from '../db/json.js';
import type { DETAIL_FIELDS, HOT_FIELDS, PING_RULES, StoredStatus } from './fields.js';

declare module '../db/schema.js' {
  interface Schema {
    stillhere_projects: ProjectTable;
    agents: AgentTable;
    stillhere_credential_version: { version: number };
    agent_details: AgentDetailTable;
    agent_tags: AgentTagTable;
  }
}

export interface ProjectTable {
  id: string;
  name: string;
  createdAt: number;
  /** Set while the kill switch holds the project's rules. */
  rulesStoppedAt: number | null;
}

/**
 * It is narrow, because every heartbeat rewrites a row. The three marks each hold a past value of `lastSeen`, and
 * apply only while they equal it, so a heartbeat clears them without writing them.
 */
export interface AgentTable extends ColumnsOf<typeof HOT_FIELDS> {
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
  /** Steady. When the sweep next checks the agent. Null during an episode, and while the deadline is far off. */
  checkAt: number | null;
  enrolledBy: number | null;
  /** The slot that a job owes, worked out when `lastSeen` was `slotFor`. */
  slotAt: number | null;
  slotFor: number | null;
  /** The start of its oldest open run. */
  runningSince: number | null;
  parentKey: number | null;
}

export type PingRules = Pick<AgentTable, (typeof PING_RULES)[number]>;

export interface AgentDetailTable extends ColumnsOf<typeof DETAIL_FIELDS> {
  agentKey: number;
  /** The id and the name in lower case, for search, because the two engines lower only ASCII in the same way. */
  words: string;
  /** What a recent ping had that was not understood, and when. */
  ignored: Json<string[]> | null;
  ignoredAt: number | null;
  createdAt: number;
}

/** An index of each agent's type, labels and capabilities. */
interface AgentTagTable {
  agentKey: number;
  name: string;
  value: string;
}
