import type { Vocabulary } from '../1-create-schema/vocabulary.js';

const QUOTAS = [
  { max: 'maxAgents', used: 'usedAgents', initial: 250_000 },
  { max: 'maxBytes', used: 'usedBytes', initial: 32_000_000 },
];

const COLUMNS = [
  ...QUOTAS.flatMap(({ max, used, initial }) => [
    `"${max}" bigint not null default ${initial}`,
    `"${used}" bigint not null default 0`,
  ]),
  '"fullAt" bigint',
  '"refusedAt" bigint',
  '"refusedBytes" bigint not null default 0',
];

/** Enrolling makes no token, so an agent that has one was added or taken up by a person, and is not counted. */
const COUNT_AGENTS = `
  insert into stillhere_enrolments ("agentKey", "enrolmentKey", bytes)
  select agents.key, "enrolledBy",
    octet_length(agents.id)
      + case when details.name = agents.id then 0 else octet_length(details.name) end
      + case when octet_length(details.labels) < octet_length(keys.labels) then 0
          else octet_length(details.labels) - octet_length(keys.labels) end
  from agents
    join agent_details as details on details."agentKey" = agents.key
    join stillhere_enrolment_keys as keys on keys.key = "enrolledBy"
  where not exists (select 1 from agent_tokens where agent_tokens."agentKey" = agents.key);

  update stillhere_enrolment_keys set "usedAgents" = total.agents, "usedBytes" = total.bytes
  from (
    select "enrolmentKey", count(*) as agents, sum(bytes) as bytes from stillhere_enrolments group by "enrolmentKey"
  ) as total
  where key = "enrolmentKey"`;

/** A key gets at least twice what it uses, so that the upgrade refuses no fleet. */
export function quotaTables({ serialKey }: Vocabulary): string {
  return [
    ...COLUMNS.map((column) => `alter table stillhere_enrolment_keys add column ${column}`),
    `create table stillhere_enrolments (
      seq ${serialKey}, "agentKey" bigint references agents (key) on delete set null,
      "enrolmentKey" bigint not null, bytes bigint not null
    )`,
    'create index stillhere_enrolments_by_agent on stillhere_enrolments ("agentKey", "enrolmentKey")',
    COUNT_AGENTS,
    ...QUOTAS.map(
      ({ max, used }) =>
        `update stillhere_enrolment_keys set "${max}" = 2 * "${used}" where "${max}" < 2 * "${used}"`,
    ),
  ].join(';');
}
