import type { Engine } from '../../engine.js';

/** The pieces that the table definitions share. */
export type Vocabulary = Engine['ddl'] & {
  now: number;
  project: string;
  agentKey: string;
  channelId: string;
};

export function vocabularyOf(engine: Engine, now: number): Vocabulary {
  return {
    ...engine.ddl,
    now,
    project: 'project text not null references stillhere_projects (id)',
    agentKey: '"agentKey" bigint not null references agents (key) on delete cascade',
    channelId: '"channelId" text not null references stillhere_channels (id) on delete cascade',
  };
}
