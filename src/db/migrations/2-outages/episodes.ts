import type { Vocabulary } from '../1-create-schema/vocabulary.js';

const KEPT = `seq, id, project, "agentId", "agentName", labels, "lastSeen", "timeoutMs", "graceMs", "silentMs", "gapMs",
  "openedAt", "endedAt", "endReason", reason, detail, since`;

/** Format 1 stored a pool's episodes under the pool's key with a minus sign. */
export function episodeTables({ serialKey, project }: Vocabulary): string {
  return `
    create table agent_offline_alerts (
      seq ${serialKey}, id text not null unique, ${project}, "agentKey" bigint, "poolKey" bigint,
      "agentId" text not null, "agentName" text not null, labels text not null, "lastSeen" bigint not null,
      "timeoutMs" bigint not null, "graceMs" bigint not null, "silentMs" bigint not null, "gapMs" bigint,
      "openedAt" bigint not null, "endedAt" bigint, "endReason" text, reason text not null, detail text,
      since bigint not null, "failedAt" bigint, "lastFailedAt" bigint, "laterDetails" text not null default '[]',
      doubt text,
      unique ("agentKey", "lastSeen"), check (("agentKey" is null) <> ("poolKey" is null))
    );
    insert into agent_offline_alerts (${KEPT}, "agentKey", "poolKey", "failedAt")
      select ${KEPT}, case when "agentKey" > 0 then "agentKey" end, case when "agentKey" < 0 then -"agentKey" end,
        case when reason = 'failure' then since end
      from agent_offline_alerts_1;
    create unique index agent_offline_alerts_open on agent_offline_alerts ("agentKey") where "endedAt" is null;
    create index agent_offline_alerts_by_pool on agent_offline_alerts ("poolKey", "lastSeen") where "poolKey" is not null;
    create index agent_offline_alerts_by_project on agent_offline_alerts (project, seq);
    create index agent_offline_alerts_open_by_project on agent_offline_alerts (project, seq) where "endedAt" is null;
    create index agent_offline_alerts_by_agent on agent_offline_alerts (project, "agentId", seq);

    create table stillhere_firings (
      seq ${serialKey}, "ruleId" text not null references stillhere_rules (id) on delete cascade,
      "episodeSeq" bigint not null references agent_offline_alerts (seq) on delete cascade,
      outcome text, results text, at bigint, "countedAt" bigint, failures integer not null default 0,
      "retryAt" bigint,
      unique ("episodeSeq", "ruleId")
    );
    insert into stillhere_firings select * from stillhere_firings_1;
    create index stillhere_firings_by_rule on stillhere_firings ("ruleId", seq);
    create index stillhere_firings_pending on stillhere_firings ("ruleId", seq) where outcome is null;
    create index stillhere_firings_counted on stillhere_firings ("ruleId", "countedAt") where "countedAt" is not null`;
}
