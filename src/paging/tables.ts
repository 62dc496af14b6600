import type { Generated } from 'kysely';
import type { Labels } from '../agents/labels.js';
import type { ColumnsOf } from '../db/fields.js';
import type { Json } from '../db/json.js';
import type { Notice } from '../db/schema.js';
import type { Severity } from '../delivery/tables.js';
import type { EpisodeReason } from '../detection/tables.js';
import type { SILENCE_FIELDS } from './holds/silences.js';
import type { SUBSCRIPTION_FIELDS } from './subscriptions.js';

declare module '../db/schema.js' {
  interface Schema {
    stillhere_silences: SilenceTable;
    stillhere_subscriptions: SubscriptionTable;
    stillhere_incidents: IncidentTable;
    stillhere_threads: ThreadTable;

    stillhere_bell: BellTable;
    stillhere_bell_marks: { userId: string; project: string; readUpTo: number };
  }
}

export interface SubscriptionTable extends ColumnsOf<typeof SUBSCRIPTION_FIELDS> {
  id: string;
  project: string;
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
  /** The timeout of its first agent, which bounds how far apart its agents' last heartbeats can be. */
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

/** An item in the dashboard's bell: an incident's opening or end, or a notice. */
export interface BellTable {
  seq: Generated<number>;
  project: string;
  event: string;
  incidentSeq: number | null;
  notice: Json<Notice> | null;
  createdAt: number;
}

export interface SilenceTable extends ColumnsOf<typeof SILENCE_FIELDS> {
  seq: Generated<number>;
  id: string;
  project: string;
  createdBy: string;
}
