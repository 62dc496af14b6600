import { Send } from 'lucide-react';
import type { ReactNode } from 'react';
import type { Channel } from '#api';
import { send } from '../../api/client.js';
import { usePaged } from '../../api/queries.js';
import { useProject } from '../../api/session.js';
import { Badge } from '../../ui/badge.js';
import { ActionButton } from '../../ui/button.js';
import { RemoveButton } from '../../ui/dialog.js';
import { Empty, Page } from '../../ui/layout.js';
import { byId, PagedTable } from '../../ui/table.js';
import { AddChannel, EditChannel } from './forms.js';
import { typeName } from './settings.js';
import { Subscriptions } from './subscriptions.js';

function Health({ brokenAt, lastError }: Channel): ReactNode {
  if (!brokenAt && !lastError) return <Badge tone="good">No errors</Badge>;
  return (
    <>
      {brokenAt ? <Badge tone="bad">Broken</Badge> : <Badge tone="warn">Failing</Badge>}
      <small>{lastError}</small>
    </>
  );
}

function Manage({ channel }: { channel: Channel }): ReactNode {
  const { project } = useProject();
  const { id } = channel;
  async function test(): Promise<void> {
    const { error } = await send('POST', '/projects/{project}/channels/{id}/test', { project, id });
    if (error !== null) throw new Error(`The test failed: ${error}`);
  }
  return (
    <>
      <ActionButton icon={Send} action={test} done={`The test reached ${channel.name}.`}>
        Send test
      </ActionButton>
      <EditChannel channel={channel} />
      <RemoveButton
        what={channel.name}
        remove={() => send('DELETE', '/projects/{project}/channels/{id}', { project, id })}
      >
        Its subscriptions go with it, and so does anything still waiting to be sent.
      </RemoveButton>
    </>
  );
}

export function ChannelsPage(): ReactNode {
  const { project, isAdmin } = useProject();
  const list = usePaged('/projects/{project}/channels', { project, query: { limit: 1000 } });
  const channels = list.query.data?.items ?? [];
  return (
    <Page title="Channels" about="Where pages are sent." actions={isAdmin && <AddChannel />}>
      <div className="card">
        <PagedTable
          list={list}
          keyOf={byId}
          empty={
            <Empty icon={Send} title="No channels yet">
              Without one, an outage reaches only the bell.
            </Empty>
          }
          columns={{
            Name: ({ name }) => <strong>{name}</strong>,
            Type: ({ type }) => typeName(type),
            'Sends to': ({ target }) => <code>{target}</code>,
            Health: (channel) => <Health {...channel} />,
          }}
          actions={isAdmin && ((channel) => <Manage channel={channel} />)}
        />
      </div>
      {channels.length > 0 && <Subscriptions channels={channels} />}
    </Page>
  );
}
