import type { Vocabulary } from '../1-create-schema/vocabulary.js';

function isOfThread(table: string): string {
  return `thread."incidentSeq" = ${table}."incidentSeq" and thread."channelId" || '' = ${table}."channelId"
    and thread.severity = ${table}.severity`;
}

const DELIVERY = `seq, project, "channelId", event, severity, "episodeSeq", "incidentSeq", "agentId", notice,
  "messageSeq", "createdAt", "deliveredAt"`;

/** A thread keeps the key that its pager knows it by. A webhook needs a thread only for reminders. */
export function threadTables({ serialKey, keyedTable, project, channelId }: Vocabulary): string {
  return `
    create table stillhere_threads (
      seq ${serialKey}, "incidentSeq" bigint not null references stillhere_incidents (seq) on delete cascade,
      ${channelId}, severity text not null, key text not null, state text not null, labels text,
      "firingCount" bigint not null, messages bigint not null default 0, subject text, "lastWords" text, "newsAt" bigint not null,
      "waitingSince" bigint, "sentAt" bigint, "countedAt" bigint, "dueAt" bigint, "remindAt" bigint
    );
    insert into stillhere_threads ("incidentSeq", "channelId", severity, key, state, labels, "firingCount", messages,
        subject, "newsAt", "waitingSince", "sentAt", "dueAt", "remindAt")
      select "incidentSeq", "channelId", severity,
        incident.id || case when severity = 'critical' then '' else '_' || severity end,
        case when messages > 0 or channel.type = 'webhook' then 'open'
          when "dueAt" is not null or down > back then 'new' else 'closed' end,
        incident.labels, 0, messages, subject, "newsAt", "waitingSince", "sentAt",
        case when channel.type <> 'webhook' then "dueAt" end, "remindAt"
      from stillhere_threads_1
      join stillhere_incidents as incident on incident.seq = "incidentSeq"
      join stillhere_channels as channel on channel.id = "channelId"
      where channel.type <> 'webhook' or "remindAt" is not null
      order by "incidentSeq";
    create index stillhere_threads_by_incident on stillhere_threads ("incidentSeq", "channelId");
    create index stillhere_threads_due on stillhere_threads ("channelId", "dueAt") where "dueAt" is not null;
    create index stillhere_threads_to_remind on stillhere_threads ("remindAt") where "remindAt" is not null;

    create table stillhere_thread_outages (
      "outageSeq" bigint not null references stillhere_outages (seq) on delete cascade,
      "threadSeq" bigint not null references stillhere_threads (seq) on delete cascade,
      role text not null, "heardAs" text, "isUnseen" integer not null default 0,
      primary key ("outageSeq", "threadSeq")
    ) ${keyedTable};
    insert into stillhere_thread_outages ("outageSeq", "threadSeq", role)
      select distinct link."outageSeq", thread.seq, 'told' from stillhere_deliveries_1 as delivery
      join stillhere_threads as thread on ${isOfThread('delivery')}
      join stillhere_outage_episodes as link on link."episodeSeq" = delivery."episodeSeq"
      where delivery.event = 'agent.offline';
    create index stillhere_thread_outages_by_thread on stillhere_thread_outages ("threadSeq", "outageSeq");
    update stillhere_threads set "firingCount" = (
      select count(*) from stillhere_thread_outages join stillhere_outages as outage on outage.seq = "outageSeq"
      where "threadSeq" = stillhere_threads.seq and outage.state || '' <> 'resolved') where state <> 'closed';

    create table stillhere_deliveries (
      seq ${serialKey}, ${project}, ${channelId}, event text not null, severity text not null,
      "episodeSeq" bigint references agent_offline_alerts (seq) on delete cascade, "incidentSeq" bigint,
      "agentId" text, notice text, "messageSeq" bigint, "createdAt" bigint not null, "deliveredAt" bigint,
      "threadSeq" bigint, revision integer not null default 0, topic text, "isLive" integer not null default 0
    );
    insert into stillhere_deliveries (${DELIVERY}, "threadSeq")
      select ${DELIVERY}, (select thread.seq from stillhere_threads as thread where ${isOfThread('delivery')}
        and (delivery."episodeSeq" is null or (select type from stillhere_channels where id = thread."channelId") <> 'webhook'))
      from stillhere_deliveries_1 as delivery;
    create unique index stillhere_deliveries_once
      on stillhere_deliveries ("episodeSeq", "channelId", event, severity, revision);
    create index stillhere_deliveries_pending on stillhere_deliveries ("channelId", seq) where "deliveredAt" is null;
    create index stillhere_deliveries_pending_notices on stillhere_deliveries ("channelId", seq)
      where "deliveredAt" is null and "episodeSeq" is null;
    create index stillhere_deliveries_live on stillhere_deliveries ("channelId", seq)
      where "isLive" = 1 and "messageSeq" is null;
    create index stillhere_deliveries_by_message on stillhere_deliveries ("messageSeq") where "messageSeq" is not null;
    create index stillhere_deliveries_by_incident on stillhere_deliveries ("incidentSeq", "channelId", seq);
    create index stillhere_deliveries_by_project on stillhere_deliveries (project, seq);
    create index stillhere_deliveries_pending_by_project on stillhere_deliveries (project, seq) where "deliveredAt" is null;
    create index stillhere_deliveries_pending_by_thread on stillhere_deliveries ("threadSeq", seq)
      where "threadSeq" is not null and "deliveredAt" is null;

    alter table stillhere_messages add column "threadSeq" bigint;
    update stillhere_messages set "threadSeq" = (
      select seq from stillhere_threads as thread where ${isOfThread('stillhere_messages')})
      where "incidentSeq" is not null;
    drop index stillhere_messages_by_incident;
    alter table stillhere_messages drop column "incidentSeq";
    alter table stillhere_messages drop column severity;
    create index stillhere_messages_by_thread on stillhere_messages ("threadSeq", seq) where "threadSeq" is not null`;
}
