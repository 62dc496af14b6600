import type { Vocabulary } from './vocabulary.js';

export function accessTables({ serialKey, sortedText, keyedTable, project, agentKey }: Vocabulary): string {
  return `
    create table agent_tokens (
      hash ${sortedText} primary key, id text not null, ${agentKey}, "createdAt" bigint not null,
      "expiresAt" bigint
    ) ${keyedTable};
    create index agent_tokens_by_agent on agent_tokens ("agentKey");

    create table stillhere_enrolment_keys (
      key ${serialKey}, id text not null unique, hash text not null unique, ${project}, name text not null,
      labels text not null, "timeoutMs" bigint, "graceMs" bigint, "createdAt" bigint not null,
      "revokedAt" bigint
    )`;
}
