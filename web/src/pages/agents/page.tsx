import { Activity, Plus } from 'lucide-react';
import { type ReactNode, useState } from 'react';
import { useProject } from '../../api/session.js';
import { plural } from '../../support/format.js';
import { Button } from '../../ui/button.js';
import { FormDialog } from '../../ui/dialog.js';
import { Field } from '../../ui/fields.js';
import { Form } from '../../ui/form.js';
import { Empty, Page } from '../../ui/layout.js';
import { OpenIncidents } from '../incidents/open-incidents.js';
import { AgentFields } from './agent-fields.js';
import { Connect, type Connectable, createAgent, IdField } from './agent-form.js';
import { totalOf } from './condition.js';
import { Counts } from './counts.js';
import { Fleet } from './fleet.js';
import { AgentList } from './list.js';

function Welcome({
  created,
  onChange,
}: {
  created?: Connectable;
  onChange: (created?: Connectable) => void;
}): ReactNode {
  const { project, isAdmin } = useProject();
  if (!isAdmin)
    return (
      <div className="card">
        <Empty icon={Activity} title="No agents yet">
          An admin of this project can add them.
        </Empty>
      </div>
    );
  return (
    <div className="card welcome">
      <Empty icon={Activity} title="Watch your first agent">
        A worker, a device or a script: anything that can call a URL. If it goes quiet, you are told once.
      </Empty>
      {created ? (
        <div className="form">
          <Connect {...created} />
          <div className="form-foot">
            <Button variant="primary" onClick={() => onChange()}>
              Show agents
            </Button>
          </div>
        </div>
      ) : (
        <Form submitText="Get its curl line" submit={(form) => createAgent(project, form)} onDone={onChange}>
          <IdField />
        </Form>
      )}
    </div>
  );
}

export function AgentsPage(): ReactNode {
  const { project, summary, isAdmin } = useProject();
  const [first, setFirst] = useState<Connectable>();
  const total = summary && totalOf(summary.agents);
  return (
    <Page
      title="Agents"
      about={total === undefined ? 'Loading…' : `${plural(total, 'agent')} in this project`}
      actions={
        isAdmin && (
          <FormDialog
            title="Add an agent"
            button={{ icon: Plus, variant: 'primary', children: 'Add agent' }}
            submitText="Add"
            submit={(form) => createAgent(project, form)}
            reveal={(created) => <Connect {...created} />}
          >
            <div className="form-row">
              <IdField />
              <Field label="Name" name="name" placeholder="Same as the ID" />
            </div>
            <AgentFields />
          </FormDialog>
        )
      }
    >
      {total === 0 || first ? (
        <Welcome created={first} onChange={setFirst} />
      ) : (
        <>
          <Counts />
          {Boolean(summary?.openIncidents) && <OpenIncidents />}
          <Fleet />
          <AgentList />
        </>
      )}
    </Page>
  );
}
