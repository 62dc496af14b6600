import type { Generated } from 'kysely';
import type { Json } from '../json.js';
import type { EpisodeReason } from './detection.js';
import type { Labels } from './directory.js';
import type { Notice } from './outbox.js';

export interface NotificationTables {
  stillhere_channels: ChannelTable;
  stillhere_subscriptions: SubscriptionTable;
  stillhere_incidents: IncidentTable;
  stillhere_threads: ThreadTable;
  stillhere_deliveries: DeliveryTable;
  stillhere_messages: MessageTable;
  stillhere_attempts: AttemptTable;
  stillhere_bell: BellTable;
  stillhere_bell_marks: { userId: string; project: string; readUpTo: number };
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

export interface SubscriptionTable {
  id: string;
  project: string;
  channelId: string;
  events: Json<string[]>;
  selector: Json<Labels>;
  severity: Severity;
  remindMs: number | null;
  createdAt: number;
}

/** Episodes that fell silent together. */
export interface IncidentTable {
  seq: Generated<number>;
  id: string;
  project: string;
  reason: EpisodeReason;
  firstEpisodeId: string;
  firstName: string;
  /** The range of its agents' last heartbeats, counting those still in their grace. */
  silentFrom: number;
  silentTo: number;
  /** Its first agent's, which says how far apart their heartbeats can be. */
  timeoutMs: number;
  /** The label that best sets its agents apart from the living, if one does. */
  cause: Json<Labels>;
  /** The labels that all its episodes share. */
  labels: Json<Labels>;
  /** Its episodes, or the agents that were silent when it opened if those were more. */
  size: number;
  episodeCount: number;
  openCount: number;
  /** Steady. */
  joinUntil: number;
  openedAt: number;
  endedAt: number | null;
  acknowledgedAt: number | null;
  acknowledgedBy: string | null;
}

/** What one channel has been told of one incident at one severity. Its times are steady. */
export interface ThreadTable {
  incidentSeq: number;
  channelId: string;
  severity: Severity;
  selector: Json<Labels>;
  /** Openings and ends queued for the channel. */
  down: number;
  back: number;
  /** Messages since the thread last opened; 0 while it is closed. */
  messages: Generated<number>;
  /** The title of its first message. */
  subject: string | null;
  newsAt: number;
  /** When the oldest news that is in no message yet came. */
  waitingSince: number | null;
  sentAt: number | null;
  /** When to consider its next message. */
  dueAt: number | null;
  remindMs: number | null;
  remindAt: number | null;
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

/** An item in the dashboard's bell: an incident's opening or end, or a notice. */
export interface BellTable {
  seq: Generated<number>;
  project: string;
  event: string;
  incidentSeq: number | null;
  notice: Json<Notice> | null;
  createdAt: number;
}
