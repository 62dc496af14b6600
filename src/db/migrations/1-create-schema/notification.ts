import type { Vocabulary } from './vocabulary.js';

export function notificationTables({
  serialKey,
  sortedText,
  keyedTable,
  project,
  channelId,
}: Vocabulary): string {
  return `
    create table stillhere_channels (
      id text primary key, ${project}, name ${sortedText} not null, type text not null, config text not null,
      target text not null, trusted integer not null, "ruleId" text, "createdAt" bigint not null,
      "sendAfter" bigint, "paidUntil" bigint, "leasedBy" text, "leasedUntil" bigint, "lastError" text,
      "brokenAt" bigint,
      unique (project, name)
    );

    create table stillhere_subscriptions (
      id ${sortedText} primary key, ${project}, ${channelId}, events text not null, selector text not null,
      severity text not null, "remindMs" bigint, "createdAt" bigint not null
    );

    create table stillhere_incidents (
      seq ${serialKey}, id text not null unique, ${project}, reason text not null, "firstEpisodeId" text not null,
      "firstName" text not null, "silentFrom" bigint not null, "silentTo" bigint not null,
      "timeoutMs" bigint not null, cause text not null, labels text not null, size bigint not null, "episodeCount" bigint not null, "openCount" bigint not null,
      "joinUntil" bigint not null, "openedAt" bigint not null, "endedAt" bigint, "acknowledgedAt" bigint,
      "acknowledgedBy" text
    );
    create index stillhere_incidents_joinable on stillhere_incidents ("joinUntil");
    create index stillhere_incidents_by_project on stillhere_incidents (project, seq);
    create index stillhere_incidents_open on stillhere_incidents (project, seq) where "endedAt" is null;

    create table stillhere_threads (
      "incidentSeq" bigint not null references stillhere_incidents (seq) on delete cascade, ${channelId},
      severity text not null, selector text not null, down bigint not null, back bigint not null,
      messages bigint not null default 0, subject text, "newsAt" bigint not null, "waitingSince" bigint,
      "sentAt" bigint, "dueAt" bigint, "remindMs" bigint, "remindAt" bigint,
      primary key ("incidentSeq", "channelId", severity)
    ) ${keyedTable};
    create index stillhere_threads_due on stillhere_threads ("channelId", "dueAt") where "dueAt" is not null;
    create index stillhere_threads_to_remind on stillhere_threads ("remindAt") where "remindAt" is not null;

    create table stillhere_messages (
      seq ${serialKey}, key text not null, ${channelId}, "incidentSeq" bigint, severity text, content text,
      attempts integer not null default 0, "retryAt" bigint, "lastError" text, "deliveredAt" bigint,
      "repeatAt" bigint, "repeatsLeft" integer
    );
    create index stillhere_messages_pending on stillhere_messages ("channelId", seq) where "deliveredAt" is null;
    create index stillhere_messages_delivered on stillhere_messages ("deliveredAt") where "deliveredAt" is not null;
    create index stillhere_messages_to_repeat on stillhere_messages ("channelId", "repeatAt") where "repeatAt" is not null;
    create index stillhere_messages_by_incident on stillhere_messages ("incidentSeq", seq);

    create table stillhere_deliveries (
      seq ${serialKey}, ${project}, ${channelId}, event text not null, severity text not null,
      "episodeSeq" bigint references agent_offline_alerts (seq) on delete cascade, "incidentSeq" bigint,
      "agentId" text, notice text, "messageSeq" bigint, "createdAt" bigint not null, "deliveredAt" bigint,
      unique ("episodeSeq", "channelId", event)
    );
    create index stillhere_deliveries_pending on stillhere_deliveries ("channelId", seq) where "deliveredAt" is null;
    create index stillhere_deliveries_pending_notices on stillhere_deliveries ("channelId", seq)
      where "deliveredAt" is null and "episodeSeq" is null;
    create index stillhere_deliveries_in_flight on stillhere_deliveries ("channelId", "agentId")
      where "messageSeq" is not null and "deliveredAt" is null;
    create index stillhere_deliveries_by_message on stillhere_deliveries ("messageSeq") where "messageSeq" is not null;
    create index stillhere_deliveries_by_incident on stillhere_deliveries ("incidentSeq", "channelId", seq);
    create index stillhere_deliveries_by_project on stillhere_deliveries (project, seq);
    create index stillhere_deliveries_pending_by_project on stillhere_deliveries (project, seq) where "deliveredAt" is null;

    create table stillhere_attempts (
      "messageSeq" bigint not null references stillhere_messages (seq) on delete cascade,
      number integer not null, at bigint not null, "durationMs" bigint not null, error text,
      primary key ("messageSeq", number)
    ) ${keyedTable};

    create table stillhere_bell (
      seq ${serialKey}, ${project}, event text not null,
      "incidentSeq" bigint references stillhere_incidents (seq) on delete cascade, notice text,
      "createdAt" bigint not null
    );
    create index stillhere_bell_by_project on stillhere_bell (project, seq);
    create index stillhere_bell_by_incident on stillhere_bell ("incidentSeq");

    create table stillhere_bell_marks (
      "userId" text not null references stillhere_users (id) on delete cascade, ${project}, "readUpTo" bigint not null,
      primary key ("userId", project)
    )`;
}
