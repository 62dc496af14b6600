import type { Generated, Selectable } from 'kysely';
import type { ColumnsOf } from '../db/fields.js';
import type { API_KEY_FIELDS } from './api-keys.js';
import type { ENROLMENT_KEY_FIELDS } from './enrolment-keys.js';
import type { Role } from './principal.js';
import type { QUOTA_FIELDS } from './quotas/fields.js';

declare module '../db/schema.js' {
  interface Schema {
    agent_tokens: AgentTokenTable;
    stillhere_retired_tokens: { hash: string; cause: RetirementCause };
    stillhere_enrolment_keys: EnrolmentKeyTable;
    stillhere_enrolments: EnrolmentTable;
    stillhere_users: UserTable;
    stillhere_members: MemberTable;
    stillhere_sessions: { hash: string; userId: string; expiresAt: number };
    stillhere_links: LinkTable;
    stillhere_api_keys: ApiKeyTable;
    stillhere_login_attempts: { subject: string; count: number; since: number };
  }
}

interface AgentTokenTable {
  hash: string;
  id: string;
  agentKey: number;
  createdAt: number;
  expiresAt: number | null;
}

export type RetirementCause = 'revoked' | 'rotated' | 'agent removed';

interface EnrolmentKeyTable extends ColumnsOf<typeof ENROLMENT_KEY_FIELDS>, ColumnsOf<typeof QUOTA_FIELDS> {
  key: Generated<number>;
  id: string;
  hash: string;
  project: string;
  createdAt: number;
  revokedAt: number | null;
  /** The totals of its rows in `stillhere_enrolments`. */
  usedAgents: Generated<number>;
  usedBytes: Generated<number>;
  /** Set while its notice stands. */
  fullAt: number | null;
  /** When it last refused an agent, and that agent's size. */
  refusedAt: number | null;
  refusedBytes: Generated<number>;
}

export type EnrolmentKeyRow = Selectable<EnrolmentKeyTable>;

/** What one agent counts for in the quota of the key that enrolled it. */
interface EnrolmentTable {
  seq: Generated<number>;
  /** Null once the agent is removed, until the key's totals are settled. */
  agentKey: number | null;
  enrolmentKey: number;
  bytes: number;
}

export interface UserTable {
  id: string;
  username: string;
  /** Null for the demo's user, who logs in only by link. */
  passwordHash: string | null;
  instanceAdmin: number;
  createdAt: number;
}

export interface MemberTable {
  userId: string;
  project: string;
  role: Role;
}

export const LINK_KINDS = ['setup', 'invitation', 'reset', 'login'] as const;

/** A link that works once. */
export interface LinkTable {
  id: string;
  hash: string;
  kind: (typeof LINK_KINDS)[number];
  /** Whom a reset or a login is for. */
  userId: string | null;
  /** What an invitation grants. */
  project: string | null;
  role: Role | null;
  createdBy: string;
  expiresAt: number;
}

export interface ApiKeyTable extends ColumnsOf<typeof API_KEY_FIELDS> {
  id: string;
  hash: string;
  project: string;
  createdBy: string;
  createdAt: number;
  revokedAt: number | null;
}
