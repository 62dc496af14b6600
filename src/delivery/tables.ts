import type { Generated } from 'kysely';
import type { Json } from '../db/json.js';
import type { Notice } from '../db/schema.js';

declare module '../db/schema.js' {
  interface Schema {
    stillhere_channels: ChannelTable;
    stillhere_deliveries: DeliveryTable;
    stillhere_messages: MessageTable;
    stillhere_attempts: AttemptTable;
  }
}

/** The most severe first. */
export const SEVERITIES = ['critical', 'error', 'warning', 'info'] as const;
export type Severity = (typeof SEVERITIES)[number];

export interface ChannelTable {
  id: string;
  project: string;
  name: string;
  type: string;
  /** Encrypted JSON. */
  config: string;
  /** Where it sends, without any secret. */
  target: string;
  /** 1 if an instance admin saved its settings, which lets it reach private addresses. */
  trusted: number;
  /** Set on the hidden channel that carries a rule's webhook calls. */
  ruleId: string | null;
  createdAt: number;
  /** Steady. Backoff and pacing, shared by replicas. */
  sendAfter: number | null;
  /** Steady. When the service's rate will have caught up with the sends so far. */
  paidUntil: number | null;
  leasedBy: string | null;
  /** Steady. */
  leasedUntil: number | null;
  lastError: string | null;
  brokenAt: number | null;
}

/** One event that one channel must be told of. */
export interface DeliveryTable {
  seq: Generated<number>;
  project: string;
  channelId: string;
  event: string;
  severity: Severity;
  episodeSeq: number | null;
  incidentSeq: number | null;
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
  /** These two are set on the messages of a thread. */
  incidentSeq: number | null;
  severity: Severity | null;
  /** Fixed before the first send, and dropped after the last. */
  content: string | null;
  attempts: Generated<number>;
  /** Steady. Set when the receiver rejects this message, so that others pass it meanwhile. */
  retryAt: number | null;
  lastError: string | null;
  deliveredAt: number | null;
  /** Steady. For a service that forgets what it is not told again. */
  repeatAt: number | null;
  /** Null repeats it until the thread's next message. */
  repeatsLeft: number | null;
}

export interface AttemptTable {
  messageSeq: number;
  number: number;
  at: number;
  durationMs: number;
  error: string | null;
}
