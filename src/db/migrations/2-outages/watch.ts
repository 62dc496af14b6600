import type { Vocabulary } from '../1-create-schema/vocabulary.js';

/** Steady time goes on from where it stands, so that every stored timer keeps its meaning. */
export function watchTables({ numberKey }: Vocabulary): string {
  return `
    alter table stillhere_watch add column "runningUntil" bigint not null default 0;
    alter table stillhere_watch add column "lagMs" bigint not null default 0;
    alter table stillhere_watch add column "countedUntil" bigint not null default 0;
    alter table stillhere_watch add column "blindUntil" bigint not null default 0;
    alter table stillhere_watch add column "restoredAt" bigint;
    update stillhere_watch set "runningUntil" = "watchedUntil", "countedUntil" = "watchedUntil" - "stoppedMs";
    create table stillhere_excuses ("agentKey" ${numberKey}, at bigint not null)`;
}
