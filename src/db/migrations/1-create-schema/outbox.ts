import type { Vocabulary } from './vocabulary.js';

export function outboxTables({ serialKey }: Vocabulary): string {
  return `
    create table stillhere_outbox (
      seq ${serialKey}, consumer text not null, event text not null, project text, "episodeSeq" bigint,
      "agentId" text, notice text, "createdAt" bigint not null, failures integer not null default 0, "retryAt" bigint
    );
    create index stillhere_outbox_by_consumer on stillhere_outbox (consumer, seq);
    create index stillhere_outbox_by_episode on stillhere_outbox ("episodeSeq");
    create index stillhere_outbox_by_agent on stillhere_outbox ("agentId", consumer, seq);

    create table stillhere_outbox_consumers (name text primary key);
    insert into stillhere_outbox_consumers values ('subscriptions'), ('rules')`;
}
