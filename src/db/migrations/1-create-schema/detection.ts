import type { Vocabulary } from './vocabulary.js';

export function detectionTables({
  serialKey,
  sortedText,
  keyedTable,
  agentKey,
  now,
  project,
}: Vocabulary): string {
  return `
    create table agent_offline_alerts (
      seq ${serialKey}, id text not null unique, ${project}, "agentKey" bigint not null,
      "agentId" text not null, "agentName" text not null, labels text not null, "lastSeen" bigint not null,
      "timeoutMs" bigint not null, "graceMs" bigint not null, "silentMs" bigint not null, "gapMs" bigint,
      "openedAt" bigint not null, "endedAt" bigint, "endReason" text, "incidentSeq" bigint,
      "acknowledgedAt" bigint, "acknowledgedBy" text, reason text not null, detail text, since bigint not null,
      "heldBy" text, "reviewAt" bigint, "freshFrom" bigint, "stableMs" bigint, "settleAt" bigint, continues bigint,
      unique ("agentKey", "lastSeen")
    );
    create unique index agent_offline_alerts_open on agent_offline_alerts ("agentKey") where "endedAt" is null;
    create index agent_offline_alerts_ended on agent_offline_alerts ("endedAt") where "endedAt" is not null;
    create index agent_offline_alerts_by_project on agent_offline_alerts (project, seq);
    create index agent_offline_alerts_open_by_project on agent_offline_alerts (project, seq) where "endedAt" is null;
    create index agent_offline_alerts_by_incident on agent_offline_alerts ("incidentSeq", seq);
    create index agent_offline_alerts_by_agent on agent_offline_alerts (project, "agentId", seq);

    create index agent_offline_alerts_held on agent_offline_alerts ("reviewAt") where "reviewAt" is not null;
    create index agent_offline_alerts_settling on agent_offline_alerts ("settleAt") where "settleAt" is not null;
    create index agent_offline_alerts_continuing on agent_offline_alerts (continues) where continues is not null;

    create table agent_runs (
      ${agentKey}, "runId" text not null, "startedAt" bigint not null, primary key ("agentKey", "runId")
    ) ${keyedTable};

    create table agent_events (
      ${agentKey}, number bigint not null, kind text not null, "runId" text, at bigint not null,
      "exitCode" integer, "durationMs" bigint, output text,
      primary key ("agentKey", number)
    );

    create table stillhere_pools (
      key ${serialKey}, id text not null unique, ${project}, name ${sortedText} not null, selector text not null,
      labels text not null, "minCount" bigint, "minShare" double precision, "graceMs" bigint,
      "pageMembers" integer not null, alive bigint not null, members bigint not null, "armedAt" bigint,
      "belowSince" bigint, "downAt" bigint,
      unique (project, name)
    );

    create table stillhere_silences (
      seq ${serialKey}, id text not null unique, ${project}, name text, selector text not null,
      reason text not null, "createdBy" text not null, "startsAt" bigint not null, "endsAt" bigint,
      schedule text, "durationMs" bigint
    );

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
