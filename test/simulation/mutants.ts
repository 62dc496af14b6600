import type { Context, Rule } from './context.js';

export interface Mutant {
  file: string;
  /** Must occur exactly once in the file. */
  find: string;
  replace: string;
  /** The rule that the checker must find broken first. */
  breaks: Rule;
  /** Only seeds with this ordeal can catch it, so no others are played. */
  ordeal?: Context['ordeal'];
}

/** Each takes one safeguard out of the product. */
export const MUTANTS: Record<string, Mutant> = {
  'late-check': {
    file: 'src/detection/sweep/due-agents.ts',
    find: 'watched.steady + nextMs',
    replace: 'watched.steady + 3 * nextMs',
    breaks: 'rule 1',
  },
  'endless-lease': {
    file: 'src/delivery/queue.ts',
    find: 'steady + LEASE_MS',
    replace: 'steady + 100 * LEASE_MS',
    breaks: 'rule 1',
  },
  'holder-untold': {
    file: 'src/paging/threads/audience.ts',
    find: '...told,',
    replace: '',
    breaks: 'rule 1',
  },
  'new-address-untold': {
    file: 'src/paging/threads/hand-over.ts',
    find: 'restartThreads(tx, firing)',
    replace: 'restartThreads(tx, [])',
    breaks: 'rule 1',
  },
  'parent-explains-all': {
    file: 'src/paging/holds/by-parent.ts',
    find: 'if (!TROUBLES[parent.reason].isSilence) return false;',
    replace: 'if (parent) return true;',
    breaks: 'rule 2',
  },
  'endless-holds': {
    file: 'src/paging/outages/review.ts',
    find: 'hold?.waitMs ?? Infinity, timerMs',
    replace: 'timerMs',
    breaks: 'rule 2',
  },
  'no-drift-scan': {
    file: 'src/paging/outages/drift.ts',
    find: 'hasDrifted === 1',
    replace: 'false',
    breaks: 'rule 2',
  },
  'removed-is-back': {
    file: 'src/paging/wording/titles.ts',
    find: "endReason === 'unregistered' ? 'was removed' : 'is back'",
    replace: "'is back'",
    breaks: 'rule 3',
  },
  'pool-forgets-its-dead': {
    file: 'src/detection/pools/size.ts',
    find: 'census.registered + forgotten',
    replace: 'census.registered',
    breaks: 'rule 3',
  },
  'failure-without-detail': {
    file: 'src/paging/wording/lines.ts',
    find: 'describeCount(pool) : lead.detail',
    replace: 'describeCount(pool) : null',
    breaks: 'rule 3',
  },
  'further-failures-untold': {
    file: 'src/detection/episodes/store.ts',
    find: '.slice(0, MAX_LATER_DETAILS)',
    replace: '.slice(0, 0)',
    breaks: 'rule 3',
  },
  'unconfirmed-uncounted': {
    file: 'src/paging/threads/drafting.ts',
    find: 'incident.size > 1 :',
    replace: 'false :',
    breaks: 'rule 3',
  },
  'catch-up-miscounts': {
    file: 'src/paging/wording/catch-up.ts',
    find: "sumOf(parts, 'outages')",
    replace: 'parts.length',
    breaks: 'rule 3',
  },
  'catch-up-says-down-again': {
    file: 'src/paging/threads/catch-up.ts',
    find: 'outages.where(isDownAgain)',
    replace: 'outages',
    breaks: 'rule 3',
  },
  'no-batching': {
    file: 'src/paging/threads/batches.ts',
    find: '.limit(MAX_EPISODES)',
    replace: '.limit(1)',
    breaks: 'rule 4',
  },
  'no-grouping': {
    file: 'src/paging/incidents/placement.ts',
    find: 'incident !== undefined &&',
    replace: 'false &&',
    breaks: 'rule 4',
  },
  'pool-apart': {
    file: 'src/paging/incidents/placement.ts',
    find: 'return this.#witnesses.ofPool(episode, outage.releasedFrom !== null)',
    replace: 'return undefined',
    breaks: 'rule 4',
  },
  'jobs-lumped': {
    file: 'src/paging/incidents/by-origin.ts',
    find: 'digestOf([reason, outage.labels, detail])',
    replace: 'reason',
    breaks: 'rule 4',
  },
  'no-fresh-window': {
    file: 'src/paging/holds/by-silence.ts',
    find: '!fresh || fresh.leftMs <= 0',
    replace: 'true',
    breaks: 'rule 5',
  },
  'silence-holds-nothing': {
    file: 'src/paging/holds/by-silence.ts',
    find: 'occurrence && occurrence.start <= watched.now',
    replace: 'false',
    breaks: 'rule 5',
  },
  'reminds-after-ack': {
    file: 'src/paging/threads/reminders.ts',
    find: 'outage."acknowledgedAt" is null or',
    replace: 'true or',
    breaks: 'rule 5',
  },
  'ack-covers-all': {
    file: 'src/paging/acknowledgements.ts',
    find: '.where(wanted)\n',
    replace: '',
    breaks: 'rule 5',
  },
  'rejection-blocks': {
    file: 'src/delivery/attempts.ts',
    find: "result.outcome === 'unavailable' ? backoffMs(attempt) : 0",
    replace: "result.outcome === 'delivered' ? 0 : backoffMs(attempt + 3)",
    breaks: 'rule 6',
  },
  'backlog-first': {
    file: 'src/paging/threads/batches.ts',
    find: 'areAllNext ? run : firstRunOf(live)',
    replace: 'run',
    breaks: 'rule 6',
  },
  'oldest-thread-first': {
    file: 'src/paging/threads/drafting.ts',
    find: '.where((eb) => eb.not(isMissed))',
    replace: ".orderBy('seq')",
    breaks: 'rule 6',
  },
  'no-halving': {
    file: 'src/delivery/attempts.ts',
    find: 'lease.message.episodes.length > 1',
    replace: 'false',
    breaks: 'rule 6',
  },
  'catch-up-left-open': {
    file: 'src/delivery/channels/pagerduty.ts',
    find: "message.thread || result.outcome !== 'delivered'",
    replace: 'true',
    breaks: 'rule 7',
  },
  'withdraws-what-arrived': {
    file: 'src/delivery/attempts.ts',
    find: 'Number(isRefusal(result))',
    replace: '1',
    breaks: 'rule 7',
  },
  'removal-closes-nothing': {
    file: 'src/delivery/closing.ts',
    find: 'closings.length === 0',
    replace: 'true',
    breaks: 'rule 7',
  },
  'notice-never-ends': {
    file: 'src/paging/notices.ts',
    find: 'end(tx, standing.topic)',
    replace: 'undefined',
    breaks: 'rule 7',
    ordeal: 'blindness',
  },
  'failing-unannounced': {
    file: 'src/delivery/channel-health.ts',
    find: 'steady - ANNOUNCE_AFTER_MS',
    replace: 'steady - 2 * ANNOUNCE_AFTER_MS',
    breaks: 'rule 7',
    ordeal: 'dead receiver',
  },
  'end-before-opening': {
    file: 'src/paging/threads/batches.ts',
    find: 'not ${awaitsItsOpening} and',
    replace: '',
    breaks: 'rule 7',
  },
  'no-scan-for-returns': {
    file: 'src/detection/sweep/sweeper.ts',
    find: 'this.noteReturns(agentKeys);',
    replace: '',
    breaks: 'rule 7',
  },
  'early-resolve': {
    file: 'src/paging/threads/threads.ts',
    find: 'thread.firingCount--;',
    replace: 'thread.firingCount = 0;',
    breaks: 'rule 7',
  },
  'never-resolves': {
    file: 'src/paging/threads/threads.ts',
    find: 'thread.firingCount--;',
    replace: '',
    breaks: 'rule 7',
  },
  'no-stable-period': {
    file: 'src/paging/outages/review.ts',
    find: 'subject?.unstableMs ?? 0',
    replace: '0',
    breaks: 'rule 7',
  },
  'no-gaps': {
    file: 'src/time/stretches.ts',
    find: 'const stretches: Stretch[] = [];',
    replace: 'const stretches: Stretch[] = []; gaps = [];',
    breaks: 'rule 8',
  },
  'no-allowance': {
    file: 'src/detection/liveness.ts',
    find: 'Math.min(timeoutMs, MAX_ALLOWANCE_MS)',
    replace: '0',
    breaks: 'rule 8',
  },
  'no-margin-at-a-step-back': {
    file: 'src/time/stretches.ts',
    find: 'if (endedAt < startedAt) {',
    replace: 'if (false) {',
    breaks: 'rule 8',
  },
  'no-job-allowance': {
    file: 'src/detection/detectors/missed-run.ts',
    find: 'gapMs + RETRY_SLACK_MS',
    replace: '0',
    breaks: 'rule 8',
    ordeal: 'restart',
  },
  'lost-success-pages': {
    file: 'src/detection/detectors/doubt.ts',
    find: 'if (blindAt === undefined) return undefined;',
    replace: 'return undefined;',
    breaks: 'rule 8',
    ordeal: 'restart',
  },
  'lost-goodbye-pages': {
    file: 'src/detection/detectors/doubt.ts',
    find: 'agent.ephemeral && mayHaveLeft',
    replace: 'false',
    breaks: 'rule 8',
    ordeal: 'restart',
  },
  'doubts-every-run': {
    file: 'src/detection/detectors/doubt.ts',
    find: 'const blindAt = lastBlindAt(agent, watched, since);',
    replace: 'const blindAt = since;',
    breaks: 'rule 8',
  },
  'no-escalation': {
    file: 'src/detection/detectors/doubt.ts',
    find: '(afterMs ?? Infinity) -',
    replace: 'Infinity -',
    breaks: 'rule 8',
    ordeal: 'restart',
  },
  'refusal-blinds-all': {
    file: 'src/time/watch.ts',
    find: '|| isIncomplete;',
    replace: '|| agentKeys.length > 0;',
    breaks: 'rule 8',
  },
  'no-signal-limit': {
    file: 'src/ingest/admission.ts',
    find: 'MAX_SIGNALS_PER_AGENT = 100',
    replace: 'MAX_SIGNALS_PER_AGENT = Infinity',
    breaks: 'rule 8',
  },
  'silent-blindness': {
    file: 'src/time/lag.ts',
    find: 'ANNOUNCED_FROM_MS = 30 * SECOND',
    replace: 'ANNOUNCED_FROM_MS = Infinity',
    breaks: 'rule 8',
    ordeal: 'blindness',
  },
  'time-stops-when-blind': {
    file: 'src/time/watch.ts',
    find: '!this.#listening || this.ageMs <= SECOND',
    replace: 'true',
    breaks: 'rule 8',
    ordeal: 'blindness',
  },
  'no-recheck': {
    file: 'src/detection/sweep/claim.ts',
    find: 'agent.lastSeen === anchors.get(agent.key)?.lastSeen && deadline.waitMs <= 0',
    replace: 'true',
    breaks: 'no false page',
  },
  'pool-holds-nothing': {
    file: 'src/paging/holds/by-pool.ts',
    find: "member.reason !== 'silence'",
    replace: 'true',
    breaks: 'no false page',
  },
  'parent-holds-nothing': {
    file: 'src/paging/holds/by-parent.ts',
    find: '!parent || !TROUBLES[child.reason].comesOfSilence',
    replace: 'true',
    breaks: 'no false page',
  },
  'no-lease': {
    file: 'src/delivery/queue.ts',
    find: 'steady + LEASE_MS',
    replace: 'steady',
    breaks: 'one page',
  },
  'no-breaker': {
    file: 'src/automation/executor.ts',
    find: 'left-- <= 0',
    replace: 'false',
    breaks: 'governed rules',
  },
  'no-kill-switch': {
    file: 'src/automation/rule-store.ts',
    find: 'project, !enabled)',
    replace: 'project, false)',
    breaks: 'governed rules',
  },
};
