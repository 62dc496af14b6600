import type { Vocabulary } from '../1-create-schema/vocabulary.js';

/** Format 1 kept no trace of a revoked token, so only those that a rotation gave an expiry are known. */
export function retiredTokenTable({ sortedText, keyedTable }: Vocabulary): string {
  return `
    create table stillhere_retired_tokens (hash ${sortedText} primary key, cause text not null) ${keyedTable};
    insert into stillhere_retired_tokens select hash, 'rotated' from agent_tokens where "expiresAt" is not null`;
}
