const REMOVED = `(select count(*) from stillhere_outages
  where "incidentSeq" = stillhere_incidents.seq and state || '' = 'resolved' and "endReason" = 'unregistered')`;

/** Both are JSON. An acknowledgement covered all who joined later, and now covers those that were silent by then. */
const TALLIES_AND_COVERS = `
  update stillhere_incidents set tally =
    '{"reasons":{"' || reason || '":' || "episodeCount" || '},"fired":' || "episodeCount" || ',"behind":0,"back":'
    || ("episodeCount" - "openCount" - ${REMOVED}) || ',"removed":' || ${REMOVED} || '}';
  update stillhere_incidents set cover =
    '{"at":' || "acknowledgedAt" || ',"by":"' || replace(replace("acknowledgedBy", '\\', '\\\\'), '"', '\\"')
    || '","from":' || "silentFrom" || ',"to":' || "silentTo" || ',"cause":' || cause || ',"countedAt":' || "acknowledgedAt" || '}'
    where "acknowledgedAt" is not null and "endedAt" is null`;

/** Format 1 took episodes for five minutes after the last, and gave an incident that took none a `joinUntil` of 0. */
export function incidentTables(): string {
  return `
    alter table stillhere_incidents add column "firingCount" bigint not null default 0;
    alter table stillhere_incidents add column tally text not null default '{}';
    alter table stillhere_incidents add column gathers integer not null default 0;
    alter table stillhere_incidents add column origin text;
    alter table stillhere_incidents add column cover text;
    alter table stillhere_incidents add column "reviewAt" bigint;
    update stillhere_incidents set "firingCount" = "openCount",
      gathers = case when reason = 'silence' and "joinUntil" <> 0 then 1 else 0 end, "joinUntil" = "joinUntil" - 300000;
    alter table stillhere_incidents rename column "joinUntil" to "joinedAt";
    create index stillhere_incidents_to_review on stillhere_incidents ("reviewAt") where "reviewAt" is not null;
    ${TALLIES_AND_COVERS}`;
}
