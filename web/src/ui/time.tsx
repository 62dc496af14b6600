import type { ReactNode } from 'react';
import { useNow } from '../support/clock.js';
import { formatMoment, formatSpan } from '../support/format.js';

export function Elapsed({ since, parts }: { since: string; parts?: number }): ReactNode {
  return formatSpan(Math.floor((useNow() - Date.parse(since)) / 1000), parts);
}

export function Remaining({ until }: { until: string }): ReactNode {
  return formatSpan(Math.ceil((Date.parse(until) - useNow()) / 1000));
}

export function Ago({ time }: { time: string | null }): ReactNode {
  if (time === null) return <span className="muted">Never</span>;
  return (
    <time dateTime={time} title={formatMoment(time)}>
      <Elapsed since={time} parts={1} /> ago
    </time>
  );
}

export function Moment({ time }: { time: string }): ReactNode {
  return (
    <time dateTime={time} title={time}>
      {formatMoment(time)}
    </time>
  );
}
