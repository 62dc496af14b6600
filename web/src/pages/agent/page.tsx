import { Navigate, useNavigate, useSearch } from '@tanstack/react-router';
import { Pencil } from 'lucide-react';
import type { ReactNode } from 'react';
import type { Agent } from '#api';
import { formatKeywords } from '../../../../src/support/format.js';
import { send } from '../../api/client.js';
import { useLive } from '../../api/queries.js';
import { useProject } from '../../api/session.js';
import { formatSeconds } from '../../support/format.js';
import { Chips, LabelChips } from '../../ui/badge.js';
import { FormDialog, RemoveButton } from '../../ui/dialog.js';
import { Field } from '../../ui/fields.js';
import { Card, Facts, Loaded, Notice, Page } from '../../ui/layout.js';
import { Ago, Moment } from '../../ui/time.js';
import { AgentFields, agentFieldsOf } from '../agents/agent-fields.js';
import { ConditionBadge } from '../agents/condition.js';
import { AgentLink } from '../incidents/episode.js';
import { Acknowledge } from '../incidents/status.js';
import { AddSilence } from '../silences/form.js';
import { NextRuns, Running, Signals } from './job.js';
import { Paging } from './paging.js';
import { Timeline } from './timeline.js';
import { Tokens } from './tokens.js';

function threshold(effective: number, own: number | null): string {
  return formatSeconds(effective, 4) + (own === null ? ' (default)' : '');
}

function Ignored({ agent: { ignored } }: { agent: Agent }): ReactNode {
  if (ignored.length === 0) return null;
  return (
    <Notice tone="warn">
      <ul>
        {ignored.map(({ what, at }) => (
          <li key={what}>
            {at ? (
              <>
                Ignored in a ping <Ago time={at} />
              </>
            ) : (
              'Ignored'
            )}
            : {what}.
          </li>
        ))}
      </ul>
    </Notice>
  );
}

function Details({ agent }: { agent: Agent }): ReactNode {
  const { effective, schedule, capabilities, adapters, metadata } = agent;
  return (
    <Card title="Details">
      <Facts
        facts={{
          ID: <code>{agent.id}</code>,
          Timeout: !schedule && threshold(effective.timeoutSeconds, agent.timeoutSeconds),
          Grace: threshold(effective.graceSeconds, agent.graceSeconds),
          'Down after':
            !schedule && `${formatSeconds(effective.timeoutSeconds + effective.graceSeconds, 4)} of silence`,
          'Shortest run': agent.minRunSeconds && formatSeconds(agent.minRunSeconds, 4),
          'Longest run': agent.maxRunSeconds && formatSeconds(agent.maxRunSeconds, 4),
          'First contact':
            agent.firstContactSeconds && `Within ${formatSeconds(agent.firstContactSeconds, 4)}`,
          'First run': schedule && agent.waitForFirstRun && 'Waited for',
          'Stable period': agent.stableSeconds && formatSeconds(agent.stableSeconds, 4),
          Parent: agent.parent && <AgentLink id={agent.parent} />,
          Ephemeral: agent.ephemeral && 'Yes',
          Pings: agent.postOnly && 'POST only',
          Keywords:
            agent.keywords && formatKeywords(agent.keywords).map((line) => <div key={line}>{line}</div>),
          Labels: <LabelChips labels={agent.labels} none="None" />,
          'Reported status': <code>{agent.status}</code>,
          Type: agent.type,
          Capabilities: capabilities.length > 0 && <Chips items={capabilities} />,
          Adapters: adapters.length > 0 && <Chips items={adapters} />,
          Endpoint: agent.endpoint,
          Metadata: Object.keys(metadata).length > 0 && <code>{JSON.stringify(metadata)}</code>,
          Added: <Moment time={agent.createdAt} />,
        }}
      />
    </Card>
  );
}

function Manage({ agent }: { agent: Agent }): ReactNode {
  const { project } = useProject();
  const { id } = agent;
  const navigate = useNavigate();
  return (
    <>
      <FormDialog
        title="Edit the agent"
        button={{ icon: Pencil, children: 'Edit' }}
        submitText="Save"
        submit={(form) =>
          send('PATCH', '/projects/{project}/agents/{id}', { project, id, body: agentFieldsOf(form) })
        }
      >
        <Field label="Name" name="name" defaultValue={agent.name} required />
        <AgentFields agent={agent} />
      </FormDialog>
      <RemoveButton
        what={agent.name}
        remove={() => send('DELETE', '/projects/{project}/agents/{id}', { project, id })}
        onDone={() => void navigate({ to: '/p/$project', params: { project } })}
      >
        It is no longer watched, its tokens stop working, and any open outage ends.
      </RemoveButton>
    </>
  );
}

function AgentView({ id }: { id: string }): ReactNode {
  const { project, isAdmin, isOperator } = useProject();
  return (
    <Loaded query={useLive('/projects/{project}/agents/{id}', { project, id })}>
      {(agent) => (
        <Page
          title={agent.name}
          about={
            <div className="actions">
              <ConditionBadge agent={agent} />
              {agent.runningSince && <Running since={agent.runningSince} />}
              {agent.lastSeen && (
                <span>
                  Last {agent.schedule ? 'success' : 'heartbeat'} <Ago time={agent.lastSeen} />
                </span>
              )}
            </div>
          }
          actions={
            <>
              {agent.episode && <Acknowledge kind="episodes" subject={agent.episode} />}
              <AddSilence labels={agent.labels} />
              {isAdmin && <Manage agent={agent} />}
            </>
          }
        >
          <Ignored agent={agent} />
          <Timeline agent={agent} />
          <div className="columns">
            <div className="stack">
              <Paging id={id} />
              {isOperator && <Signals agent={agent} />}
              {isAdmin && <Tokens id={id} />}
            </div>
            <div className="stack">
              <NextRuns agent={agent} />
              <Details agent={agent} />
            </div>
          </div>
        </Page>
      )}
    </Loaded>
  );
}

export function AgentPage(): ReactNode {
  const { project } = useProject();
  const { id } = useSearch({ from: '/in/p/$project/agent' });
  return id ? <AgentView key={id} id={id} /> : <Navigate to="/p/$project" params={{ project }} replace />;
}
