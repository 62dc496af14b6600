import { Play } from 'lucide-react';
import type { ReactNode } from 'react';
import type { Agent, JobEvent } from '#api';
import { formatInZone } from '../../../../src/support/time.js';
import { useLive } from '../../api/queries.js';
import { useProject } from '../../api/session.js';
import { formatMoment, formatSeconds } from '../../support/format.js';
import { Badge, type Tone } from '../../ui/badge.js';
import { Card, Loaded } from '../../ui/layout.js';
import { ScheduleText } from '../../ui/schedule.js';
import { Elapsed, Moment, Remaining } from '../../ui/time.js';

const LOOKS: Record<JobEvent['kind'], { title: string; tone: Tone }> = {
  start: { title: 'Started', tone: 'neutral' },
  success: { title: 'Succeeded', tone: 'good' },
  failure: { title: 'Failed', tone: 'bad' },
  log: { title: 'Logged', tone: 'info' },
};

export function Running({ since }: { since: string }): ReactNode {
  return (
    <Badge tone="info" icon={Play}>
      <span>
        Running for <Elapsed since={since} />
      </span>
    </Badge>
  );
}

export function NextRuns({ agent }: { agent: Agent }): ReactNode {
  const { schedule, nextRuns } = agent;
  if (!schedule) return null;
  return (
    <Card title="Next runs" about={<ScheduleText {...agent} />}>
      <ol className="card-body next-runs">
        {nextRuns.length === 0 && <li className="muted">It is never due again.</li>}
        {nextRuns.map((time) => (
          <li key={time}>
            <time dateTime={time} title={`${formatMoment(time)} in your own time`}>
              {formatInZone(time, schedule.timeZone)}
            </time>
            <span className="muted">
              in <Remaining until={time} />
            </span>
          </li>
        ))}
      </ol>
    </Card>
  );
}

function Signal({ event, open }: { event: JobEvent; open: boolean }): ReactNode {
  const { kind, at, exitCode, durationSeconds, detail, output } = event;
  return (
    <li className="message">
      <div className="actions">
        <Badge tone={LOOKS[kind].tone}>{LOOKS[kind].title}</Badge>
        <span className="signal-time">
          <Moment time={at} />
        </span>
        <span className="muted">
          {[
            exitCode !== null && `Exit code ${exitCode}`,
            durationSeconds !== null && `Took ${formatSeconds(durationSeconds)}`,
            detail,
          ]
            .filter(Boolean)
            .join(' · ')}
        </span>
      </div>
      {output && (
        <details className="output" open={open}>
          <summary>Output</summary>
          {/* oxlint-disable-next-line jsx-a11y/no-noninteractive-tabindex -- It scrolls, so keys must reach it. */}
          <pre tabIndex={0}>
            <code>{output}</code>
          </pre>
        </details>
      )}
    </li>
  );
}

/** Also shown for an agent without a schedule, once it has reported a run. */
export function Signals({ agent }: { agent: Agent }): ReactNode {
  const { project } = useProject();
  const query = useLive('/projects/{project}/agents/{id}/events', { project, id: agent.id });
  if (!agent.schedule && !query.data?.items.length) return null;
  return (
    <Card title="Latest signals" about="Output may hold secrets, so viewers do not see this.">
      <Loaded query={query}>
        {({ items }) => {
          const newestWithOutput = items.find(({ output }) => output);
          return items.length === 0 ? (
            <p className="card-body muted">It has reported no run yet.</p>
          ) : (
            <ul>
              {items.map((event, at) => (
                // Signals have no id. Numbering simultaneous ones from the oldest keeps keys stable.
                <Signal
                  key={`${event.at} ${items.slice(at).filter((each) => each.at === event.at).length}`}
                  event={event}
                  open={event === newestWithOutput}
                />
              ))}
            </ul>
          );
        }}
      </Loaded>
    </Card>
  );
}
