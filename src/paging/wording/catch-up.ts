import type { Words } from '../../delivery/messages/message.js';
import { TROUBLES } from '../../detection/detectors/index.js';
import type { EpisodeReason } from '../../detection/tables.js';
import { distinct, single, sumOf } from '../../support/collections.js';
import { formatCount } from '../../support/format.js';
import { formatDuration, formatTime } from '../../support/time.js';
import type { Failure } from './failures.js';
import { failureLines } from './failures.js';
import type { Sample } from './phrases.js';
import { namesLine } from './phrases.js';

/** Outages that ended before a channel could be told of them. */
export interface Missed {
  parts: { reason: EpisodeReason; outages: number; subjects: Sample }[];
  failures: Failure[];
  /** How many more kinds of failure there are, and whether a later message will name them. */
  moreFailures: number;
  hasSequel: boolean;
  downAgain: Sample;
  unconfirmed: Sample;
  removed: Sample;
  from: number;
  to: number;
}

const NAMES_IN_TITLE = 3;

function titleOf({ parts }: Missed): string {
  const outages = sumOf(parts, 'outages');
  const [part] = parts;
  const names = distinct(parts.flatMap(({ subjects }) => subjects.names));
  const who =
    names.slice(0, NAMES_IN_TITLE).join(', ') + (names.length > NAMES_IN_TITLE ? ' and others' : '');
  if (parts.length > 1 || part?.subjects.count !== 1) return `${formatCount(outages)} outages of ${who}`;
  return `${single(part.subjects.names)} ${TROUBLES[part.reason].past}${outages > 1 ? ` ${formatCount(outages)} times` : ''}`;
}

export function catchUpWords(missed: Missed): Words {
  const { parts, failures, moreFailures, hasSequel, from, to } = missed;
  const isNamed = parts.length === 1 && parts[0]?.subjects.count === 1;
  const headingOf = (reason: EpisodeReason): string =>
    TROUBLES[reason].past.replace(/^./, (first) => first.toUpperCase());
  const more = formatCount(moreFailures);
  return {
    title: `Already over: ${titleOf(missed)}`,
    lines: [
      `This ended before it could be told. It began at ${formatTime(from)} and was over ${formatDuration(Math.max(0, to - from))} later.`,
      ...namesLine('Down again', missed.downAgain),
      ...parts.flatMap(({ reason, subjects }) =>
        isNamed || reason === 'failure' ? [] : namesLine(headingOf(reason), subjects),
      ),
      ...failureLines(failures),
      ...namesLine('Unconfirmed, since a ping may have been lost', missed.unconfirmed),
      ...namesLine('Removed', missed.removed),
      ...(moreFailures === 0
        ? []
        : [hasSequel ? `Still to be named: ${more}.` : `${more} more failures are in the dashboard.`]),
    ],
  };
}
