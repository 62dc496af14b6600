import type { Generated } from 'kysely';
import type { Json } from '../json.js';
import type { Labels } from './directory.js';

export interface AccessTables {
  agent_tokens: AgentTokenTable;
  stillhere_enrolment_keys: EnrolmentKeyTable;
}

export interface AgentTokenTable {
  hash: string;
  id: string;
  agentKey: number;
  createdAt: number;
  expiresAt: number | null;
}

export interface EnrolmentKeyTable {
  key: Generated<number>;
  id: string;
  hash: string;
  project: string;
  name: string;
  labels: Json<Labels>;
  timeoutMs: number | null;
  graceMs: number | null;
  createdAt: number;
  revokedAt: number | null;
}
