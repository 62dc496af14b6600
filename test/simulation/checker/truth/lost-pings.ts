import { type History, UNNOTICED_MS } from './history.js';
import type { Episode } from './subject.js';

/** Whether a ping that would have prevented the episode may have fallen in a gap, or been refused. */
export function mayHaveLostPing(history: History, { subject, began, opened, reason }: Episode) {
  const isReported = reason.always(-Infinity, (each) => each === 'failure');
  if (!history.context.isRough || subject.kind === 'pool' || isReported) return false;
  // An overrun is dated from its confirmation, so its run may have begun at any time since the replicas did.
  const from = reason.ever(-Infinity, (each) => each === 'overrun') ? UNNOTICED_MS : began.from;
  return history.steps.length > 0 || history.wasDisturbed(from, opened.at + UNNOTICED_MS);
}

/** Whether its one ping fell in a time when no replica ran, and no other has been owed since. */
export function hasSurelyLostPing({ steps, blackouts, context }: History, episode: Episode) {
  const { subject, opened, ended, reason, began } = episode;
  const { lostPing } = subject;
  if (!lostPing || ended || steps.length > 0 || reason.current === 'failure' || lostPing.at > opened.at)
    return false;
  // An agent that had been silent for its timeout before the gap did not leave in good order.
  const isTimely = (from: number) => subject.kind === 'job' || from - began.from < subject.timeoutMs - 500;
  return (
    context.clock.time < lostPing.nextOwed &&
    blackouts.some(({ from, to }) => from <= lostPing.at && lostPing.at < to && isTimely(from))
  );
}
