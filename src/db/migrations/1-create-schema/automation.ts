import type { Vocabulary } from './vocabulary.js';

export function automationTables({ serialKey, sortedText, project }: Vocabulary): string {
  return `
    create table stillhere_rules (
      id text primary key, ${project}, name ${sortedText} not null, "trigger" text not null,
      conditions text not null, actions text not null, enabled integer not null, "dryRun" integer not null,
      "maxFirings" bigint not null, "windowMs" bigint not null, "countFrom" bigint not null default 0,
      "trippedAt" bigint, "closesAt" bigint, "createdAt" bigint not null,
      unique (project, name)
    );

    create table stillhere_firings (
      seq ${serialKey}, "ruleId" text not null references stillhere_rules (id) on delete cascade,
      "episodeSeq" bigint not null references agent_offline_alerts (seq) on delete cascade,
      outcome text, results text, at bigint, "countedAt" bigint, failures integer not null default 0,
      "retryAt" bigint,
      unique ("episodeSeq", "ruleId")
    );
    create index stillhere_firings_by_rule on stillhere_firings ("ruleId", seq);
    create index stillhere_firings_pending on stillhere_firings ("ruleId", seq) where outcome is null;
    create index stillhere_firings_counted on stillhere_firings ("ruleId", "countedAt") where "countedAt" is not null`;
}
