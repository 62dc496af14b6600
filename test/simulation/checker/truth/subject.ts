import type { Track } from './track.js';

export type Labels = Record<string, string>;

/** A moment, in true time and in calm time. */
export interface Moment {
  at: number;
  calmMs: number;
}

/** Two true times between which something happened. */
export interface Span {
  from: number;
  to: number;
}

/** Trouble that the product has confirmed, and that the checker has found to be real. */
export interface Episode {
  id: string;
  subject: Subject;
  /** A reported failure changes it. */
  reason: Track<string>;
  timeoutMs: number;
  graceMs: number;
  /** When the trouble began: the last heartbeat, the missed slot, the run's start or the report. */
  began: Span;
  /** What the workload did to cause it, if that is known. */
  cause: Cause | undefined;
  opened: Moment;
  /** The same for episodes that were confirmed together. */
  transaction?: number;
  /** The calm time when its subject was surely back or gone. */
  overAtCalm?: number;
  ended?: Moment & { mayBeRemoved: boolean; mayBeBack: boolean };
}

/** One blow that stopped some agents in one instant. */
export interface Cause {
  at: number;
  /** Every agent with these labels was stopped. */
  labels?: Labels;
}

/** A success or a goodbye that was sent only once, and got no answer. */
export interface LostPing {
  at: number;
  /** What the database's clock will read when the next ping is owed. */
  nextOwed: number;
}

/** An agent, a job or a pool: whatever can have an episode. One that is removed and added again is another. */
export interface Subject {
  kind: 'agent' | 'job' | 'pool';
  /** What messages call it. No other subject of the run has it. */
  name: string;
  labels: Track<Labels>;
  parent?: Track<Subject | undefined>;
  timeoutMs: number;
  graceMs: number;
  stableMs?: number;
  cause?: Cause;
  lostPing?: LostPing;
  removed: boolean;
  episodes: Episode[];
  /** The open one. */
  episode: Episode | undefined;
  /** The last time when it may have read offline, with or without an episode. */
  offlineAt: number;
  /** Whether it may read offline now. */
  mayBeOffline(): boolean;
  /** Why an episode that opens at this time would be false, if it would. */
  objectionToPaging(reason: string, at: number): string | undefined;
  /** When the trouble that it is in now began. */
  troubleBegan(reason: string): Span;
  /** Whether it should have an episode by now. */
  isDue(): boolean;
  mayHaveRecoveredSince(episode: Episode): boolean;
  hasRecoveredSince(episode: Episode): boolean;
  /** Whether its episode, or its lack of one, is final. */
  isAtRest(): boolean;
}

export function hasLabels(labels: Labels, selector: Labels) {
  for (const name in selector) if (labels[name] !== selector[name]) return false;
  return true;
}

/** Whether the selector matched the subject at some time since then. */
export function everMatched({ labels }: Subject, selector: Labels, from: number) {
  return labels.ever(from, (value) => hasLabels(value, selector));
}

export function alwaysMatched({ labels }: Subject, selector: Labels, from: number) {
  return labels.always(from, (value) => hasLabels(value, selector));
}
