import type { Generated } from 'kysely';
import type { Labels } from '../agents/labels.js';
import type { ColumnsOf } from '../db/fields.js';
import type { Json } from '../db/json.js';
import type { Notice } from '../db/schema.js';
import type { Thread } from '../delivery/messages/message.js';
import type { Severity } from '../delivery/tables.js';
import type { EndReason, EpisodeReason } from '../detection/tables.js';
import type { HoldKind, HoldReason } from './holds/hold.js';
import type { SILENCE_FIELDS } from './holds/silences.js';
import type { SUBSCRIPTION_FIELDS } from './subscriptions.js';

declare module '../db/schema.js' {
  interface Schema {
    stillhere_silences: SilenceTable;
    stillhere_subscriptions: SubscriptionTable;
    stillhere_outages: OutageTable;
    stillhere_outage_episodes: OutageEpisodeTable;
    stillhere_incidents: IncidentTable;
    stillhere_threads: ThreadTable;
    stillhere_thread_outages: ThreadOutageTable;

    stillhere_notices: NoticeTable;
    stillhere_bell: BellTable;
    stillhere_bell_marks: { userId: string; project: string; readUpTo: number };
  }
}

export interface SubscriptionTable extends ColumnsOf<typeof SUBSCRIPTION_FIELDS> {
  id: string;
  project: string;
  createdAt: number;
}

export type OutageState = 'held' | 'firing' | 'settling' | 'resolved';

/** What people should know of one agent or pool. It has several episodes only if its subject has a stable period. */
export interface OutageTable {
  /** That of its first episode. */
  seq: number;
  project: string;
  agentKey: number | null;
  poolKey: number | null;
  /** These three are its subject's, as of the last review. */
  name: string;
  labels: Json<Labels>;
  parentKey: number | null;
  state: OutageState;
  /** Why it is held. On an outage that has fired it is a silence, which stops its updates and reminders. */
  hold: HoldKind | null;
  /** When its parent was last known to be offline, which is when its fresh window starts. */
  freshFrom: number | null;
  /** What held it before it fired, unless that was only a short wait. */
  releasedFrom: HoldReason | null;
  /** These are of its latest episode. */
  episodeSeq: number;
  reason: EpisodeReason;
  detail: string | null;
  endedAt: number | null;
  endReason: EndReason | null;
  /** 1 while its episode is in doubt, which caps its severity. */
  isUnconfirmed: number;
  episodeCount: number;
  /** For a pool that has fired, the living members that people may take it to have, and since when it has had fewer. */
  knownAlive: number | null;
  lowerSince: number | null;
  /** How often there has been more to tell of it: a relapse, or a pool that has lost more members. */
  revision: Generated<number>;
  since: number;
  incidentSeq: number | null;
  /** A digest of the silences, pools and subscriptions at its last review, to notice when they change. */
  basis: string | null;
  /** Steady. When to review it even if nothing changes. */
  reviewAt: number | null;
  acknowledgedAt: number | null;
  acknowledgedBy: string | null;
}

/** The events that automation rules can act on. */
export const TRIGGERS = ['worker.offline', 'worker.online', 'job.failed'] as const;

/** What became of each episode. Webhooks and rules go by episodes, as people go by outages. */
export interface OutageEpisodeTable {
  episodeSeq: number;
  outageSeq: number;
  /** Set while it is not announced, and kept if it ends so. */
  heldBy: HoldReason | null;
  /** The last trigger that rules were given for its opening. */
  trigger: (typeof TRIGGERS)[number] | null;
}

/** An incident's outages, for its title. */
export interface Tally {
  reasons: Partial<Record<EpisodeReason, number>>;
  /** Those that paged, and those that a parent held instead. */
  fired: number;
  behind: number;
  back: number;
  removed: number;
}

/** An acknowledgement of a whole incident, and what its messages had counted by then. */
export interface Cover {
  at: number;
  by: string;
  from: number;
  to: number;
  cause: Labels;
  countedAt: number;
}

/** Outages that have one cause. */
export interface IncidentTable {
  seq: number;
  id: string;
  project: string;
  /** These three are of the outage that it is named after: its first agent to page, or else its first outage. */
  reason: EpisodeReason;
  firstEpisodeId: string;
  firstName: string;
  /** 1 if agents that fell silent in its range join it. */
  gathers: number;
  /** Outages that fire at the same moment with the same origin join it. */
  origin: string | null;
  /** The range of its agents' last heartbeats, counting those still in their grace. */
  silentFrom: number;
  silentTo: number;
  /** The timeout of its first agent, which bounds how far apart its agents' last heartbeats can be. */
  timeoutMs: number;
  /** The label that best sets its agents apart from the living, if one does. */
  cause: Json<Labels>;
  /** The labels that all its agents share. */
  labels: Json<Labels>;
  /** Its silent agents, counting those that were still in their grace when it opened. */
  size: number;
  /** Its outages, held ones included; those that are not resolved; and of those, the ones that paged. */
  episodeCount: number;
  openCount: number;
  firingCount: number;
  tally: Json<Tally>;
  /** Steady. When an outage last joined it. */
  joinedAt: number;
  /** Steady. When to ask again whether it can end. */
  reviewAt: number | null;
  openedAt: number;
  endedAt: number | null;
  /** Set while every outage that is firing in it is acknowledged. */
  acknowledgedAt: number | null;
  acknowledgedBy: string | null;
  cover: Json<Cover> | null;
}

/** One incident as one channel is told it, at one severity. Its times are steady, apart from `countedAt`. */
export interface ThreadTable {
  seq: Generated<number>;
  incidentSeq: number;
  channelId: string;
  severity: Severity;
  /** What a pager knows it by. */
  key: string;
  /** It is `new` until its first message, and never opens again once it is `closed`. */
  state: 'new' | 'open' | 'closed';
  /** The labels that all its agents share; null while it has only pools. */
  labels: Json<Labels> | null;
  /** The outages that the channel is told of and that are not resolved. */
  firingCount: number;
  messages: Generated<number>;
  /** The title of its first message. */
  subject: string | null;
  /** A digest of its last message. */
  lastWords: string | null;
  newsAt: number;
  /** When the oldest news that is in no message yet came. */
  waitingSince: number | null;
  sentAt: number | null;
  /** When its last message counted the silent agents. */
  countedAt: number | null;
  /** When to consider its next message. */
  dueAt: number | null;
  remindAt: number | null;
}

export interface ThreadOutageTable {
  outageSeq: number;
  threadSeq: number;
  /** A held outage is only counted: it opens no thread, and keeps none open. */
  role: 'told' | 'counted';
  /** For a parent or a pool that the channel hears of for the sake of something that it holds, that thing's labels. */
  heardAs: Json<Labels> | null;
  /** 1 if the outage was already acknowledged by then, and that thing was not. The next acknowledgement clears it. */
  isUnseen: number;
}

/** A notice that stands, and the channels that are owed its end. */
interface NoticeTable {
  topic: string;
  thread: Json<Thread>;
  channelIds: Json<string[]>;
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
