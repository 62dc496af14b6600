import type { ReactNode } from 'react';
import { useNow } from '../support/clock.js';
import { formatMoment, formatSeconds } from '../support/format.js';

export function Elapsed({ since, units }: { since: string; units?: number }): ReactNode {
  return formatSeconds(Math.floor((useNow() - Date.parse(since)) / 1000), units);
}

export function Remaining({ until }: { until: string }): ReactNode {
  return formatSeconds(Math.ceil((Date.parse(until) - useNow()) / 1000));
}

export function Ago({ time }: { time: string | null }): ReactNode {
  if (time === null) return <span className="muted">Never</span>;
  return (
    <time dateTime={time} title={formatMoment(time)}>
      <Elapsed since={time} units={1} /> ago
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
