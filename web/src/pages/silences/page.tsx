import { BellOff, CalendarClock, Plus } from 'lucide-react';
import { type ReactNode, useState } from 'react';
import type { Silence } from '#api';
import { send } from '../../api/client.js';
import { usePaged } from '../../api/queries.js';
import { useProject } from '../../api/session.js';
import { formatActor, formatSeconds } from '../../support/format.js';
import { Badge, LabelChips } from '../../ui/badge.js';
import { FormDialog } from '../../ui/dialog.js';
import { Checkbox } from '../../ui/fields.js';
import { Card, Empty, Page } from '../../ui/layout.js';
import { ScheduleText } from '../../ui/schedule.js';
import { byId, PagedTable } from '../../ui/table.js';
import { Moment, Remaining } from '../../ui/time.js';
import { AddSilence } from './form.js';

function SilenceBadge({ silence: { state, window } }: { silence: Silence }): ReactNode {
  if (!window) return <Badge tone="neutral">Ended</Badge>;
  return state === 'active' ? (
    <Badge tone="info" icon={BellOff}>
      <span>
        Active · <Remaining until={window.endsAt} /> left
      </span>
    </Badge>
  ) : (
    <Badge tone="neutral" icon={CalendarClock}>
      <span>
        Scheduled · in <Remaining until={window.startsAt} />
      </span>
    </Badge>
  );
}

function EndSilence({ silence: { id, reason, schedule } }: { silence: Silence }): ReactNode {
  const { project } = useProject();
  return (
    <FormDialog
      title="End this silence?"
      button={{ children: 'End', 'aria-label': `End ${reason}` }}
      submitText="End now"
      submit={() => send('DELETE', '/projects/{project}/silences/{id}', { project, id })}
      danger
    >
      <p>
        Agents that it holds get a fresh window, and page if they stay down.
        {schedule && ' It does not recur again.'}
      </p>
    </FormDialog>
  );
}

export function SilencesPage(): ReactNode {
  const { project, isOperator } = useProject();
  const [ended, setEnded] = useState(false);
  return (
    <Page
      title="Silences"
      about="During one, outages are recorded but page nobody."
      actions={<AddSilence button={{ icon: Plus, variant: 'primary', children: 'Add silence' }} />}
    >
      <Card
        title={ended ? 'All' : 'Active and scheduled'}
        actions={<Checkbox label="Show ended" checked={ended} onChange={() => setEnded(!ended)} />}
      >
        <PagedTable
          list={usePaged('/projects/{project}/silences', { project, query: { ended: String(ended) } })}
          keyOf={byId}
          empty={
            <Empty icon={BellOff} title="Nothing is silenced">
              Add a silence before maintenance. An agent that is still down afterwards pages once.
            </Empty>
          }
          columns={{
            Reason: ({ reason, createdBy }) => (
              <>
                <strong>{reason}</strong> <small>By {formatActor(createdBy)}</small>
              </>
            ),
            Agents: ({ selector }) => <LabelChips labels={selector} none="All" />,
            State: (silence) => <SilenceBadge silence={silence} />,
            Starts: ({ startsAt, schedule, scheduleInWords, durationSeconds }) =>
              schedule ? (
                <>
                  <ScheduleText schedule={schedule} scheduleInWords={scheduleInWords} />{' '}
                  <small>For {formatSeconds(durationSeconds ?? 0)} each time</small>
                </>
              ) : (
                <Moment time={startsAt} />
              ),
            Ends: ({ endsAt }) =>
              endsAt ? <Moment time={endsAt} /> : <span className="muted">Keeps recurring</span>,
          }}
          actions={isOperator && ((silence) => silence.state !== 'ended' && <EndSilence silence={silence} />)}
        />
      </Card>
    </Page>
  );
}
