import type { Vocabulary } from './vocabulary.js';

export function detectionTables({ serialKey, now, project }: Vocabulary): string {
  return `
    create table agent_offline_alerts (
      seq ${serialKey}, id text not null unique, ${project}, "agentKey" bigint not null,
      "agentId" text not null, "agentName" text not null, labels text not null, "lastSeen" bigint not null,
      "timeoutMs" bigint not null, "graceMs" bigint not null, "silentMs" bigint not null, "gapMs" bigint,
      "openedAt" bigint not null, "endedAt" bigint, "endReason" text, "incidentSeq" bigint,
      "acknowledgedAt" bigint, "acknowledgedBy" text,
      unique ("agentKey", "lastSeen")
    );
    create unique index agent_offline_alerts_open on agent_offline_alerts ("agentKey") where "endedAt" is null;
    create index agent_offline_alerts_ended on agent_offline_alerts ("endedAt") where "endedAt" is not null;
    create index agent_offline_alerts_by_project on agent_offline_alerts (project, seq);
    create index agent_offline_alerts_by_incident on agent_offline_alerts ("incidentSeq", seq);
    create index agent_offline_alerts_by_agent on agent_offline_alerts (project, "agentId", seq);

    create table stillhere_watch (
      "watchedUntil" bigint not null, "skippedMs" bigint not null, "gapVersion" bigint not null,
      "timeoutMs" bigint, "graceMs" bigint, "recheckBelowKey" bigint not null
    );
    insert into stillhere_watch values (${now}, 0, 0, null, null, 0);

    create table stillhere_gaps (seq ${serialKey}, "startedAt" bigint not null, "endedAt" bigint not null);

    create table stillhere_replicas (
      id text primary key, address text not null, "startedAt" bigint not null, "seenAt" bigint not null
    )`;
}
