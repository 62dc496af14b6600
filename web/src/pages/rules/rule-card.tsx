import { FlaskConical, Pause, Play } from 'lucide-react';
import type { ReactNode } from 'react';
import type { Firing, Rule } from '#api';
import { send } from '../../api/client.js';
import { usePaged } from '../../api/queries.js';
import { useProject } from '../../api/session.js';
import { formatSeconds, humanize, plural } from '../../support/format.js';
import { Badge, LabelChips, type Tone } from '../../ui/badge.js';
import { ActionButton } from '../../ui/button.js';
import { RemoveButton } from '../../ui/dialog.js';
import { Card, Facts, Notice } from '../../ui/layout.js';
import { byId, PagedTable } from '../../ui/table.js';
import { Ago } from '../../ui/time.js';
import { SubjectLink } from '../incidents/episode.js';
import { RuleDialog, TRIGGERS } from './form.js';

const OUTCOME_TONES: Record<Firing['outcome'], Tone> = {
  executed: 'good',
  dry_run: 'info',
  no_target: 'neutral',
  breaker_open: 'warn',
  failed: 'bad',
};

function State({ rule, stopped }: { rule: Rule; stopped: boolean }): ReactNode {
  if (!rule.enabled || stopped)
    return (
      <Badge tone="neutral" icon={Pause}>
        {rule.enabled ? 'Stopped' : 'Paused'}
      </Badge>
    );
  if (rule.breaker.trippedAt) return <Badge tone="bad">Tripped</Badge>;
  return rule.dryRun ? (
    <Badge tone="info" icon={FlaskConical}>
      Dry run
    </Badge>
  ) : (
    <Badge tone="good">Live</Badge>
  );
}

function Manage({ rule }: { rule: Rule }): ReactNode {
  const { project } = useProject();
  const { id, dryRun, enabled } = rule;
  return (
    <>
      <ActionButton
        action={() =>
          send('PATCH', '/projects/{project}/rules/{id}', { project, id, body: { dryRun: !dryRun } })
        }
        done={dryRun ? 'The rule now acts.' : 'The rule now only records.'}
      >
        {dryRun ? 'Go live' : 'Switch to dry run'}
      </ActionButton>
      <ActionButton
        variant="quiet"
        icon={enabled ? Pause : Play}
        label={`${enabled ? 'Pause' : 'Resume'} ${rule.name}`}
        action={() =>
          send('PATCH', '/projects/{project}/rules/{id}', { project, id, body: { enabled: !enabled } })
        }
        done={enabled ? 'Paused.' : 'Resumed.'}
      />
      <RuleDialog rule={rule} />
      <RemoveButton
        what={rule.name}
        remove={() => send('DELETE', '/projects/{project}/rules/{id}', { project, id })}
      >
        Its firings go with it.
      </RemoveButton>
    </>
  );
}

export function RuleCard({ rule, stopped }: { rule: Rule; stopped: boolean }): ReactNode {
  const { project, isAdmin } = useProject();
  const { id, conditions, breaker } = rule;
  const firings = usePaged('/projects/{project}/rules/{id}/firings', { project, id, query: { limit: 5 } });
  return (
    <Card title={rule.name} actions={isAdmin && <Manage rule={rule} />}>
      {breaker.trippedAt && (
        <Notice
          tone="bad"
          action={
            isAdmin && (
              <ActionButton
                action={() => send('POST', '/projects/{project}/rules/{id}/reset', { project, id })}
                done="The breaker is closed."
              >
                Reset breaker
              </ActionButton>
            )
          }
        >
          Its breaker tripped <Ago time={breaker.trippedAt} />, so it does not act.
        </Notice>
      )}
      {rule.lastError && <Notice tone="bad">Its webhook is failing: {rule.lastError}</Notice>}
      {rule.warnings.map((warning) => (
        <Notice key={warning} tone="warn">
          {warning}
        </Notice>
      ))}
      <div className="split">
        <Facts
          facts={{
            State: <State rule={rule} stopped={stopped} />,
            When: TRIGGERS[rule.trigger],
            Named: conditions.name && <code>{conditions.name}</code>,
            Labelled: <LabelChips labels={conditions.labels ?? {}} none="Any" />,
            Does: rule.actions
              .map((action) => (action.type === 'webhook' ? `Call ${action.target}` : humanize(action.type)))
              .join(', '),
            Breaker: `At most ${plural(breaker.maxFirings, 'firing')} in ${formatSeconds(breaker.windowSeconds)}`,
          }}
        />
        <div>
          <PagedTable
            list={firings}
            keyOf={byId}
            empty="It has not fired yet."
            columns={{
              'Fired for': ({ agentId, episodeId }) => (
                <SubjectLink agentId={agentId} episodeId={episodeId} />
              ),
              Outcome: ({ outcome, actions, error }) => (
                <>
                  <Badge tone={error ? 'bad' : OUTCOME_TONES[outcome]}>
                    {error ? `Retrying: ${error}` : humanize(outcome)}
                  </Badge>
                  <small>
                    {actions
                      .map(({ type, result }) =>
                        outcome === 'dry_run'
                          ? `Would run: ${type}`
                          : `${type}: ${result.replaceAll('_', ' ')}`,
                      )
                      .join('; ')}
                  </small>
                </>
              ),
              When: ({ at }) => <Ago time={at} />,
            }}
          />
        </div>
      </div>
    </Card>
  );
}
