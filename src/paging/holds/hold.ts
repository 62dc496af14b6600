import type { RawBuilder } from 'kysely';
import { sql } from 'kysely';
import type { Labels } from '../../agents/labels.js';
import type { AgentRow } from '../../agents/select.js';
import type { EpisodeRow } from '../../detection/episodes/episodes.js';
import type { OutageRow } from '../outages/outage.js';

export const HOLD_REASONS = ['silence', 'parent', 'pool'] as const;
export type HoldReason = (typeof HOLD_REASONS)[number];

/** Each kind of hold, and the reason that the API gives for it. */
const REASON_OF = {
  /** Nothing holds it, and routing has not come to it yet. */
  unrouted: null,
  /** It comes from a backup, and may have ended since that was taken. */
  restored: null,
  silenced: 'silence',
  /** The silence is over, and its fresh window is not. */
  silence_ended: 'silence',
  /** A pool that would meet its minimum with its silenced members counted as alive. */
  members_silenced: 'silence',
  /** The parent has not been heard from either, but is not offline yet. */
  parent_quiet: 'parent',
  parent_late: 'parent',
  parent_down: 'parent',
  /** The parent has returned, and the fresh window is not over. */
  parent_back: 'parent',
  pool_enough: 'pool',
  pool_down: 'pool',
} as const satisfies Record<string, HoldReason | null>;
export type HoldKind = keyof typeof REASON_OF;

export function reasonOfHold(kind: HoldKind | null | undefined): HoldReason | null {
  return kind ? REASON_OF[kind] : null;
}

/** For a query on outages: whether the hold has this reason. */
export function isHeldBy(reason: HoldReason): RawBuilder<boolean> {
  const kinds = Object.entries(REASON_OF).filter(([, each]) => each === reason);
  return sql`coalesce(hold, '') in (${sql.join(kinds.map(([kind]) => sql.lit(kind)))})`;
}

/** Holds that last only until it is known whether the outage pages. */
export const UNDECIDED: HoldKind[] = ['unrouted', 'restored', 'parent_quiet', 'parent_late'];

/** A reason not to page, for now. */
export interface Hold {
  kind: HoldKind;
  /** The reason in a sentence. */
  why: string;
  /** When to ask again even if nothing changes; infinite if only a change can end it. */
  waitMs: number;
  /** The outages that page in its place. Its subscribers are told of those. */
  holders: OutageRow[];
}

/** One subject's trouble, which may be confirmed or only foreseen, with the subject as it is now. */
export interface Holdable
  extends Pick<
    EpisodeRow,
    'project' | 'poolKey' | 'reason' | 'since' | 'timeoutMs' | 'graceMs' | 'openedAt'
  > {
  labels: Labels;
  parentKey: number | null;
  /** Null if it has never reported. */
  heardAt: number | null;
  /** When it last reported a failure in this trouble, if it has. */
  failedAt: number | null;
  schedule: AgentRow['schedule'];
  /** When its parent was last known to be offline. */
  freshFrom: number | null;
}

/** Whether that outage's page reaches everyone who is subscribed to something with these labels. */
export type Reaches = (holder: OutageRow, labels: Labels) => boolean;
