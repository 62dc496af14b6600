import type { Vocabulary } from './vocabulary.js';

export function auditTables({ numberKey }: Vocabulary): string {
  return `
    create table stillhere_audit (
      seq ${numberKey}, at bigint not null, project text, actor text not null, action text not null,
      target text, details text not null, "keyId" text not null, mac text not null
    );
    create index stillhere_audit_by_project on stillhere_audit (project, seq);
    create index stillhere_audit_by_action on stillhere_audit (project, action, seq);
    create index stillhere_audit_by_target on stillhere_audit (project, target, seq);

    create table stillhere_audit_head (
      seq bigint not null, mac text not null, "prunedSeq" bigint not null, "prunedMac" text not null,
      "keyId" text not null, signature text not null
    );
    insert into stillhere_audit_head values (0, '', 0, '', '', '')`;
}
