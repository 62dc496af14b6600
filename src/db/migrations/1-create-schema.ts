import { sql } from 'kysely';
import { Refusal } from '../../support/errors.js';
import { readNow, type Transaction } from '../database.js';
import type { Engine } from '../engine.js';

/** `schema.ts` says what the columns mean. */
function statements({ serialKey, sortedText, keyedTable, hotTable }: Engine['ddl'], now: number): string {
  const project = 'project text not null references stillhere_projects (id)';
  const agentKey = '"agentKey" bigint not null references agents (key) on delete cascade';
  const channelId = '"channelId" text not null references stillhere_channels (id) on delete cascade';
  return `
    create table stillhere_format (version integer not null);
    insert into stillhere_format values (1);

    create table stillhere_projects (
      id ${sortedText} primary key, name text not null, "createdAt" bigint not null
    );
    insert into stillhere_projects values ('default', 'Default', ${now});

    create table agents (
      key ${serialKey}, "lastSeen" bigint not null, ${project}, id ${sortedText} not null,
      status text not null, "newAt" bigint, "closedAt" bigint, "downAt" bigint, connection bigint,
      "checkAt" bigint, "timeoutMs" bigint, "graceMs" bigint, "enrolledBy" bigint,
      unique (project, id)
    ) ${hotTable};
    create index agents_by_check on agents ("checkAt", key);

    create table agent_details (
      ${agentKey} primary key, name text not null, type text, labels text not null,
      capabilities text not null, adapters text not null, endpoint text, metadata text not null,
      "createdAt" bigint not null
    );

    create table agent_tags (
      ${agentKey}, name text not null, value text not null, primary key ("agentKey", name, value)
    ) ${keyedTable};
    create index agent_tags_by_value on agent_tags (name, value, "agentKey");

    create table agent_tokens (
      hash ${sortedText} primary key, id text not null, ${agentKey}, "createdAt" bigint not null,
      "expiresAt" bigint
    ) ${keyedTable};
    create index agent_tokens_by_agent on agent_tokens ("agentKey");

    create table stillhere_enrolment_keys (
      key ${serialKey}, id text not null unique, hash text not null unique, ${project}, name text not null,
      labels text not null, "timeoutMs" bigint, "graceMs" bigint, "createdAt" bigint not null,
      "revokedAt" bigint
    );

    create table agent_offline_alerts (
      seq ${serialKey}, id text not null unique, ${project}, "agentKey" bigint not null,
      "agentId" text not null, "agentName" text not null, labels text not null, "lastSeen" bigint not null,
      "timeoutMs" bigint not null, "graceMs" bigint not null, "silentMs" bigint not null, "gapMs" bigint,
      "openedAt" bigint not null, "endedAt" bigint, "endReason" text,
      unique ("agentKey", "lastSeen")
    );
    create unique index agent_offline_alerts_open on agent_offline_alerts ("agentKey") where "endedAt" is null;
    create index agent_offline_alerts_ended on agent_offline_alerts ("endedAt") where "endedAt" is not null;
    create index agent_offline_alerts_by_project on agent_offline_alerts (project, seq);
    create index agent_offline_alerts_by_agent on agent_offline_alerts (project, "agentId", seq);

    create table stillhere_watch (
      "watchedUntil" bigint not null, "skippedMs" bigint not null, "gapVersion" bigint not null,
      "timeoutMs" bigint, "graceMs" bigint, "recheckBelowKey" bigint not null
    );
    insert into stillhere_watch values (${now}, 0, 0, null, null, 0);

    create table stillhere_gaps (seq ${serialKey}, "startedAt" bigint not null, "endedAt" bigint not null);

    create table stillhere_replicas (
      id text primary key, address text not null, "startedAt" bigint not null, "seenAt" bigint not null
    );

    create table stillhere_audit (
      seq bigint primary key, at bigint not null, project text, actor text not null, action text not null,
      target text, details text not null, "keyId" text not null, mac text not null
    ) ${keyedTable};
    create index stillhere_audit_by_project on stillhere_audit (project, seq);
    create index stillhere_audit_by_action on stillhere_audit (project, action, seq);

    create table stillhere_audit_head (
      seq bigint not null, mac text not null, "prunedSeq" bigint not null, "prunedMac" text not null,
      "keyId" text not null, signature text not null
    );
    insert into stillhere_audit_head values (0, '', 0, '', '', '');

    create table stillhere_outbox (
      seq ${serialKey}, consumer text not null, event text not null, project text, "episodeSeq" bigint,
      notice text, "createdAt" bigint not null, failures integer not null default 0, "retryAt" bigint
    );
    create index stillhere_outbox_by_consumer on stillhere_outbox (consumer, seq);
    create index stillhere_outbox_by_episode on stillhere_outbox ("episodeSeq", consumer, seq);

    create table stillhere_outbox_consumers (name text primary key);
    insert into stillhere_outbox_consumers values ('subscriptions');

    create table stillhere_channels (
      id text primary key, ${project}, name ${sortedText} not null, type text not null, config text not null,
      target text not null, "createdAt" bigint not null, "sendAfter" bigint, "leasedBy" text,
      "leasedUntil" bigint, "lastError" text,
      unique (project, name)
    );

    create table stillhere_subscriptions (
      id ${sortedText} primary key, ${project}, ${channelId}, events text not null, selector text not null,
      "createdAt" bigint not null
    );

    create table stillhere_messages (
      seq ${serialKey}, key text not null, ${channelId}, content text, attempts integer not null default 0,
      "retryAt" bigint, "lastError" text, "deliveredAt" bigint
    );
    create index stillhere_messages_pending on stillhere_messages ("channelId", seq) where "deliveredAt" is null;
    create index stillhere_messages_delivered on stillhere_messages ("deliveredAt") where "deliveredAt" is not null;

    create table stillhere_deliveries (
      seq ${serialKey}, ${project}, ${channelId}, event text not null,
      "episodeSeq" bigint references agent_offline_alerts (seq) on delete cascade, notice text,
      "agentId" text, "messageSeq" bigint, "createdAt" bigint not null, "deliveredAt" bigint,
      unique ("episodeSeq", "channelId", event)
    );
    create index stillhere_deliveries_pending on stillhere_deliveries ("channelId", seq) where "deliveredAt" is null;
    create index stillhere_deliveries_in_flight on stillhere_deliveries ("channelId", "agentId")
      where "messageSeq" is not null and "deliveredAt" is null;
    create index stillhere_deliveries_by_message on stillhere_deliveries ("messageSeq") where "messageSeq" is not null;
    create index stillhere_deliveries_by_project on stillhere_deliveries (project, seq);

    create table stillhere_attempts (
      "messageSeq" bigint not null references stillhere_messages (seq) on delete cascade,
      number integer not null, at bigint not null, "durationMs" bigint not null, error text,
      primary key ("messageSeq", number)
    ) ${keyedTable}`;
}

export async function createSchema(tx: Transaction): Promise<void> {
  const { rows } = await tx.engine.tableNames.execute(tx.query);
  const clash = rows.find(({ name }) => /^(agents|agent_(details|tags|tokens|offline_alerts))$/.test(name));
  if (clash) {
    throw new Refusal(
      'conflict',
      `The database has a table "${clash.name}" that is not Stillhere's. Use another database or, on ` +
        'PostgreSQL, another schema: add ?options=-csearch_path%3D<schema> to the URL.',
    );
  }
  for (const statement of statements(tx.engine.ddl, await readNow(tx)).split(';')) {
    await sql.raw(statement).execute(tx.query);
  }
}
