import type { Generated } from 'kysely';
import type { Json } from '../db/json.js';
import type { Notice } from '../db/schema.js';
import type { Thread } from './messages/message.js';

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
  /** Steady. The next send waits until then, for backoff or the rate limit. */
  sendAfter: number | null;
  /** Steady. The rate limit's state: the time by which all sends so far would be due at the steady rate. */
  paidUntil: number | null;
  /** Steady. The same for rejections, which limits how fast rejected messages are tried again. */
  rejectedUntil: Generated<number>;
  leasedBy: string | null;
  /** Steady. */
  leasedUntil: number | null;
  lastError: string | null;
  brokenAt: number | null;
  /** Steady. Since when some message has been failing. */
  failingSince: number | null;
  /** 1 while a notice of its failure stands. */
  isAnnounced: Generated<number>;
  /** The service drops an incident that is resolved sooner than this after it opened. */
  minOpenMs: number;
  /** Steady. Set on the hidden copy of a removed or repointed channel, which tries until then to close what was open. */
  closesAt: number | null;
}

/** One event that one channel must be told of. */
export interface DeliveryTable {
  seq: Generated<number>;
  project: string;
  channelId: string;
  event: string;
  severity: Severity;
  episodeSeq: number | null;
  /** A channel is told each event of an episode once. Further failures of one episode differ in this. */
  revision: Generated<number>;
  incidentSeq: number | null;
  /** Set for people, who are told in threads, and on reminders. */
  threadSeq: number | null;
  agentId: string | null;
  notice: Json<Notice & { thread?: Thread }> | null;
  /** That of a standing notice. */
  topic: string | null;
  /** 1 on a webhook's opening, or a rule's call, about an episode that has not ended. */
  isLive: Generated<number>;
  messageSeq: number | null;
  createdAt: number;
  deliveredAt: number | null;
}

/** One request, which carries one or more deliveries. */
export interface MessageTable {
  seq: Generated<number>;
  key: string;
  channelId: string;
  threadSeq: number | null;
  topic: string | null;
  /** Fixed before the first send, and dropped after the last. */
  content: string | null;
  attempts: Generated<number>;
  /** Its sends that have had no clear refusal. At 0 it has surely not arrived, and may be worded anew. */
  unanswered: Generated<number>;
  /**
   * An error such as 500 may be about the message or the receiver. Live pages pass a `suspected` message. If one gets
   * through it is `passed`, and its next such error counts as a rejection.
   */
  blame: 'suspected' | 'passed' | null;
  /** Steady. Set when the receiver rejects this message, so that others pass it meanwhile. */
  retryAt: number | null;
  lastError: string | null;
  deliveredAt: number | null;
  /** Steady. When to send it again, for a service that drops an alert which is not repeated. */
  repeatAt: number | null;
  /** Null repeats it until the thread's next message. */
  repeatsLeft: number | null;
}

interface AttemptTable {
  messageSeq: number;
  number: number;
  at: number;
  durationMs: number;
  error: string | null;
}
