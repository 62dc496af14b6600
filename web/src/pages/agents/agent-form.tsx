import type { ReactNode } from 'react';
import type { Answer } from '#api';
import { CURL } from '../../../../src/support/format.js';
import { send } from '../../api/client.js';
import { useLive } from '../../api/queries.js';
import { useProject } from '../../api/session.js';
import { requiredOf, textOf } from '../../support/form-values.js';
import { Copyable } from '../../ui/copyable.js';
import { Field } from '../../ui/fields.js';
import { Notice } from '../../ui/layout.js';
import { agentFieldsOf } from './agent-fields.js';

export type Connectable = Pick<Answer<'POST', '/projects/{project}/agents'>, 'id' | 'pingUrl' | 'token'>;

export function IdField(): ReactNode {
  return <Field label="Agent ID" name="id" placeholder="worker-1" required />;
}

export function createAgent(project: string, form: FormData): Promise<Connectable> {
  return send('POST', '/projects/{project}/agents', {
    project,
    body: { id: requiredOf(form, 'id'), token: textOf(form, 'token'), ...agentFieldsOf(form) },
  });
}

export function curlLine(url: string): string {
  return `${CURL} "${url}"`;
}

export function Credentials({ pingUrl, token }: Omit<Connectable, 'id'>): ReactNode {
  return (
    <>
      <Copyable text={curlLine(pingUrl)}>
        Each run of this line is a heartbeat. Copy it now: it is shown only once.
      </Copyable>
      <Copyable text={token}>
        Or give this token to the SDK or to <code>stillhere run</code>.
      </Copyable>
    </>
  );
}

/** Shows a new agent's credentials, and waits for its first heartbeat. */
export function Connect(created: Connectable): ReactNode {
  const { project } = useProject();
  const { data: agent } = useLive(
    '/projects/{project}/agents/{id}',
    { project, id: created.id },
    { refetchInterval: 1000 },
  );
  return (
    <>
      <Credentials {...created} />
      {agent?.lastSeen ? (
        <Notice tone="good">
          <strong>The first heartbeat arrived.</strong> Stillhere is now watching {agent.name}.
        </Notice>
      ) : (
        <output className="notice info">
          <span className="dot waiting" />
          Waiting for the first heartbeat…
        </output>
      )}
    </>
  );
}
