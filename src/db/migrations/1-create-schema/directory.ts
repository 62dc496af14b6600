import type { Vocabulary } from './vocabulary.js';

export function directoryTables({
  serialKey,
  numberKey,
  sortedText,
  keyedTable,
  hotTable,
  now,
  project,
  agentKey,
}: Vocabulary): string {
  return `
    create table stillhere_projects (
      id ${sortedText} primary key, name text not null, "createdAt" bigint not null, "rulesStoppedAt" bigint
    );
    insert into stillhere_projects values ('default', 'Default', ${now}, null);

    create table agents (
      key ${serialKey}, "lastSeen" bigint not null, ${project}, id ${sortedText} not null,
      status text not null, "newAt" bigint, "closedAt" bigint, "downAt" bigint, connection bigint,
      "checkAt" bigint, "timeoutMs" bigint, "graceMs" bigint, "enrolledBy" bigint,
      "firstContactMs" bigint, schedule text, "slotAt" bigint, "slotFor" bigint, "runningSince" bigint,
      "maxRunMs" bigint, "parentKey" bigint references agents (key) on delete set null, ephemeral integer,
      "postOnly" integer,
      unique (project, id)
    ) ${hotTable};
    create index agents_by_check on agents ("checkAt", key) where "checkAt" is not null;
    create index agents_by_parent on agents ("parentKey") where "parentKey" is not null;

    create table stillhere_credential_version (version bigint not null);
    insert into stillhere_credential_version values (1);

    create table agent_details (
      "agentKey" ${numberKey} references agents (key) on delete cascade,
      words text not null, name text not null, type text, labels text not null,
      capabilities text not null, adapters text not null, endpoint text, metadata text not null,
      "stableMs" bigint, "createdAt" bigint not null
    );

    create table agent_tags (
      ${agentKey}, name ${sortedText} not null, value ${sortedText} not null, primary key ("agentKey", name, value)
    ) ${keyedTable};
    create index agent_tags_by_value on agent_tags (name, value, "agentKey")`;
}
