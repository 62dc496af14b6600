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
      labels text not null, "timeoutMs" bigint, "graceMs" bigint, ephemeral integer not null,
      "createdAt" bigint not null, "revokedAt" bigint
    );

    create table stillhere_users (
      id text primary key, username ${sortedText} not null unique, "passwordHash" text,
      "instanceAdmin" integer not null, "createdAt" bigint not null
    );

    create table stillhere_members (
      "userId" text not null references stillhere_users (id) on delete cascade, ${project}, role text not null,
      primary key ("userId", project)
    );

    create table stillhere_sessions (
      hash text primary key, "userId" text not null references stillhere_users (id) on delete cascade,
      "expiresAt" bigint not null
    );

    create table stillhere_links (
      id ${sortedText} primary key, hash text not null unique, kind text not null,
      "userId" text references stillhere_users (id) on delete cascade, project text, role text,
      "createdBy" text not null, "expiresAt" bigint not null
    );

    create table stillhere_api_keys (
      id ${sortedText} primary key, hash text not null unique, ${project}, name text not null, role text not null,
      "createdBy" text not null, "createdAt" bigint not null, "expiresAt" bigint, "revokedAt" bigint
    );

    create table stillhere_login_attempts (subject text primary key, count integer not null, since bigint not null);
    create index stillhere_login_attempts_by_age on stillhere_login_attempts (since)`;
}
