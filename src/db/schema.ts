import type { Generated } from 'kysely';

/**
 * Times are milliseconds since 1970 by the database's clock, except those marked "steady"
 * (see `steady-time.ts`). Tables that a host application might also have carry a prefix.
 */
export interface Schema {
  stillhere_format: { version: number };
  stillhere_projects: ProjectTable;
  agents: AgentTable;
  agent_details: AgentDetailTable;
  agent_tags: AgentTagTable;
  agent_tokens: AgentTokenTable;
  agent_offline_alerts: EpisodeTable;
  stillhere_enrolment_keys: EnrolmentKeyTable;
  stillhere_watch: WatchTable;
  stillhere_gaps: GapTable;
  stillhere_replicas: ReplicaTable;
  stillhere_audit: AuditTable;
  stillhere_audit_head: AuditHeadTable;
  stillhere_outbox: OutboxTable;
  stillhere_outbox_consumers: { name: OutboxConsumer };
  stillhere_channels: ChannelTable;
  stillhere_subscriptions: SubscriptionTable;
  stillhere_deliveries: DeliveryTable;
  stillhere_messages: MessageTable;
  stillhere_attempts: AttemptTable;
}

declare const parsesTo: unique symbol;

/** JSON text that remembers what it parses to. */
export type Json<Value> = string & { readonly [parsesTo]?: Value };

export function toJson<Value>(value: Value): Json<Value> {
  return JSON.stringify(value);
}

export function fromJson<Value>(text: Json<Value>): Value {
  // oxlint-disable-next-line typescript/no-unsafe-type-assertion -- only `toJson` writes these columns
  return JSON.parse(text) as Value;
}

export type Labels = Record<string, string>;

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
  /** Steady. No deadline falls before it, so the sweep need not look. Null during an episode. */
  checkAt: number | null;
  timeoutMs: number | null;
  graceMs: number | null;
  enrolledBy: number | null;
}

export interface AgentDetailTable {
  agentKey: number;
  name: string;
  type: string | null;
  labels: Json<Labels>;
  capabilities: Json<string[]>;
  adapters: Json<string[]>;
  endpoint: string | null;
  metadata: Json<Record<string, unknown>>;
  createdAt: number;
}

/** An index of each agent's type, labels and capabilities. */
export interface AgentTagTable {
  agentKey: number;
  name: string;
  value: string;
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

export interface AuditTable {
  seq: number;
  at: number;
  project: string | null;
  actor: string;
  action: string;
  target: string | null;
  details: Json<Record<string, unknown>>;
  keyId: string;
  mac: string;
}

/** A single signed row: where the chain ends and, after pruning, where it starts. */
export interface AuditHeadTable {
  seq: number;
  mac: string;
  prunedSeq: number;
  prunedMac: string;
  keyId: string;
  signature: string;
}

export type OutboxConsumer = 'subscriptions';

/** An event that is not about one episode. */
export interface Notice {
  title: string;
  text: string;
  data: Record<string, string | number>;
}

export interface OutboxTable {
  seq: Generated<number>;
  consumer: OutboxConsumer;
  event: string;
  /** Null for an event that concerns every project. */
  project: string | null;
  episodeSeq: number | null;
  notice: Json<Notice> | null;
  createdAt: number;
  failures: Generated<number>;
  /** Steady. */
  retryAt: number | null;
}

export interface ChannelTable {
  id: string;
  project: string;
  name: string;
  type: string;
  /** Encrypted JSON. */
  config: string;
  /** Where it sends, without any secret. */
  target: string;
  createdAt: number;
  /** Steady. Backoff and pacing, shared by replicas. */
  sendAfter: number | null;
  leasedBy: string | null;
  /** Steady. */
  leasedUntil: number | null;
  lastError: string | null;
}

export interface SubscriptionTable {
  id: string;
  project: string;
  channelId: string;
  events: Json<string[]>;
  selector: Json<Labels>;
  createdAt: number;
}

/** One event that one channel must be told of. */
export interface DeliveryTable {
  seq: Generated<number>;
  project: string;
  channelId: string;
  event: string;
  episodeSeq: number | null;
  agentId: string | null;
  notice: Json<Notice> | null;
  messageSeq: number | null;
  createdAt: number;
  deliveredAt: number | null;
}

/** One request, which carries one or more deliveries. */
export interface MessageTable {
  seq: Generated<number>;
  key: string;
  channelId: string;
  /** Fixed before the first send, and dropped once delivered. */
  content: string | null;
  attempts: Generated<number>;
  /** Steady. Set when the receiver rejects this message, so that others pass it meanwhile. */
  retryAt: number | null;
  lastError: string | null;
  deliveredAt: number | null;
}

export interface AttemptTable {
  messageSeq: number;
  number: number;
  at: number;
  durationMs: number;
  error: string | null;
}
