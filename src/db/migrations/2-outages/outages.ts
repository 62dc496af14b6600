import type { Vocabulary } from '../1-create-schema/vocabulary.js';

function isUnrouted(event: string): string {
  return `exists (select 1 from stillhere_outbox
    where "episodeSeq" = latest.seq and consumer = 'subscriptions' and event = '${event}')`;
}

const STATE = `case
  when latest."heldBy" is not null then case when latest."endedAt" is null then 'held' else 'resolved' end
  when ${isUnrouted('agent.offline')} then 'held'
  when latest."endedAt" is null or ${isUnrouted('agent.online')} then 'firing'
  when latest."settleAt" is not null then 'settling'
  else 'resolved' end`;

/** Each hold is worked out afresh at the first review, so only its kind matters here. */
const HOLD = `case latest."heldBy"
  when 'silence' then 'silenced' when 'parent' then 'parent_back' when 'pool' then 'pool_enough'
  else case when ${isUnrouted('agent.offline')} then 'unrouted' end end`;

/** In format 1 an outage was an episode with all those that named it in `continues`. */
export function outageTables({ numberKey, project }: Vocabulary): string {
  return `
    create table stillhere_outages (
      seq ${numberKey}, ${project}, "agentKey" bigint, "poolKey" bigint, name text not null, labels text not null,
      "parentKey" bigint, state text not null, hold text, "freshFrom" bigint, "releasedFrom" text,
      "episodeSeq" bigint not null, "episodeCount" bigint not null, reason text not null, detail text,
      since bigint not null, "endedAt" bigint, "endReason" text, "incidentSeq" bigint, basis text, "reviewAt" bigint,
      "acknowledgedAt" bigint, "acknowledgedBy" text, "isUnconfirmed" integer not null default 0,
      "knownAlive" bigint, "lowerSince" bigint, revision bigint not null default 0
    );
    insert into stillhere_outages
      select earliest.seq, latest.project, now."agentKey", now."poolKey", latest."agentName", latest.labels,
        (select "parentKey" from agents where key = latest."agentKey"), ${STATE}, ${HOLD}, latest."freshFrom", null,
        latest.seq, chain.episodes, latest.reason, latest.detail, earliest.since, latest."endedAt", latest."endReason",
        earliest."incidentSeq", null, null, coalesce(earliest."acknowledgedAt", latest."acknowledgedAt"),
        coalesce(earliest."acknowledgedBy", latest."acknowledgedBy"), 0, null, null, 0
      from (
        select coalesce(continues, seq) as "firstSeq", max(seq) as "lastSeq", count(*) as episodes
        from agent_offline_alerts_1 group by 1
      ) as chain
      join agent_offline_alerts_1 as earliest on earliest.seq = chain."firstSeq"
      join agent_offline_alerts_1 as latest on latest.seq = chain."lastSeq"
      join agent_offline_alerts as now on now.seq = chain."lastSeq";
    update stillhere_outages set "endedAt" = null, "endReason" = null where state in ('held', 'firing');
    delete from stillhere_outbox where event = 'agent.settled';
    create index stillhere_outages_open on stillhere_outages (project, seq) where state <> 'resolved';
    create index stillhere_outages_by_agent on stillhere_outages ("agentKey", seq);
    create index stillhere_outages_by_pool on stillhere_outages ("poolKey", seq) where "poolKey" is not null;
    create index stillhere_outages_by_incident on stillhere_outages ("incidentSeq", seq);
    create index stillhere_outages_behind on stillhere_outages ("parentKey") where state in ('held', 'firing') and "parentKey" is not null;
    create index stillhere_outages_to_review on stillhere_outages ("reviewAt", seq) where "reviewAt" is not null;
    create index stillhere_outages_in_doubt on stillhere_outages ("incidentSeq") where "isUnconfirmed" = 1;
    create index stillhere_outages_resolved on stillhere_outages ("endedAt") where state = 'resolved';

    create table stillhere_outage_episodes (
      "episodeSeq" ${numberKey} references agent_offline_alerts (seq) on delete cascade,
      "outageSeq" bigint not null, "heldBy" text, "trigger" text
    );
    insert into stillhere_outage_episodes
      select seq, coalesce(continues, seq), "heldBy", case
        when "heldBy" in ('silence', 'parent') then null
        when "heldBy" is null and reason in ('failure', 'overrun') then 'job.failed'
        else 'worker.offline' end
      from agent_offline_alerts_1;
    create index stillhere_outage_episodes_by_outage on stillhere_outage_episodes ("outageSeq")`;
}
