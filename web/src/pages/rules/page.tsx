import { OctagonX, Play, Workflow } from 'lucide-react';
import type { ReactNode } from 'react';
import { send } from '../../api/client.js';
import { useLive, usePaged } from '../../api/queries.js';
import { useProject } from '../../api/session.js';
import { ActionButton } from '../../ui/button.js';
import { Empty, Loaded, Notice, Page } from '../../ui/layout.js';
import { Pager } from '../../ui/table.js';
import { RuleDialog } from './form.js';
import { RuleCard } from './rule-card.js';

export function RulesPage(): ReactNode {
  const { project, isAdmin } = useProject();
  const list = usePaged('/projects/{project}/rules', { project, query: { limit: 10 } });
  const stopped = useLive('/projects/{project}/automation', { project }).data?.enabled === false;
  return (
    <Page
      title="Rules"
      about="Act on an outage, such as by calling a webhook that restarts the agent."
      actions={
        isAdmin && (
          <>
            <ActionButton
              icon={stopped ? Play : OctagonX}
              action={() =>
                send('PUT', '/projects/{project}/automation', { project, body: { enabled: stopped } })
              }
              done={stopped ? 'Rules run again.' : 'Stopped.'}
            >
              {stopped ? 'Resume all rules' : 'Stop all rules'}
            </ActionButton>
            <RuleDialog />
          </>
        )
      }
    >
      {stopped && (
        <Notice tone="warn">
          <strong>All rules are stopped.</strong> Subscriptions still page.
        </Notice>
      )}
      <Loaded query={list.query}>
        {({ items }) =>
          items.length === 0 ? (
            <div className="card">
              <Empty icon={Workflow} title="No rules">
                Paging needs none: a subscribed channel is enough.
              </Empty>
            </div>
          ) : (
            items.map((rule) => <RuleCard key={rule.id} rule={rule} stopped={stopped} />)
          )
        }
      </Loaded>
      <Pager {...list} />
    </Page>
  );
}
