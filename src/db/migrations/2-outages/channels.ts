/** A broken channel has been announced already, and one with an error is timed from its next failure. */
export const CHANNEL_TABLES = `
    alter table stillhere_channels add column "failingSince" bigint;
    alter table stillhere_channels add column "isAnnounced" integer not null default 0;
    alter table stillhere_channels add column "minOpenMs" bigint not null default 0;
    alter table stillhere_channels add column "closesAt" bigint;
    alter table stillhere_channels add column "rejectedUntil" bigint not null default 0;
    update stillhere_channels set "isAnnounced" = 1 where "brokenAt" is not null;
    update stillhere_channels set "minOpenMs" = 35000 where type = 'alertmanager';
    update stillhere_channels set "sendAfter" = null where "ruleId" is not null;

    alter table stillhere_messages add column topic text;
    alter table stillhere_messages add column unanswered integer not null default 1;
    alter table stillhere_messages add column blame text;
    update stillhere_messages set unanswered = 0
      where "deliveredAt" is null and ("lastError" like 'HTTP 4%' or "lastError" in ('HTTP 503', 'Could not send: ECONNREFUSED'));

    create table stillhere_notices (topic text primary key, thread text not null, "channelIds" text not null)`;
