import { sql } from 'kysely';
import { readOutputQuotas, recordOutput } from '../../access/quotas/ledger.js';
import { lockAgents } from '../../agents/locks.js';
import type { Database, Queries, Transaction } from '../../db/database.js';
import { yieldToIo } from '../../support/async/clock.js';
import { chunks, groupBy, pluck, sumOf } from '../../support/collections.js';

const AGENTS_PER_READ = 500;
/** An agent has up to 200 kB of output, and its heartbeats wait while that is cut. */
const AGENTS_PER_WRITE = 20;
/** Keeps a round short, because a server that is stopping waits for it. */
const AGENTS_PER_ROUND = 1000;

interface Output {
  agentKey: number;
  enrolledBy: number | null;
  bytes: number;
}

/** Output is counted afterwards, so that a job's ping never waits for its key. */
async function countOutput(db: Queries): Promise<Output[]> {
  const all: Output[] = [];
  for (let after = 0; ; ) {
    const { rows } = await sql<Output>`
      select "agentKey", coalesce(sum(octet_length(output)), 0) as bytes,
        (select "enrolledBy" from agents where key = "agentKey") as "enrolledBy"
      from agent_events where "agentKey" > ${after}
      group by "agentKey" order by "agentKey" limit ${AGENTS_PER_READ}`.execute(db.query);
    const last = rows.at(-1);
    if (!last) return all;
    all.push(...rows.filter(({ enrolledBy, bytes }) => enrolledBy !== null && bytes > 0));
    after = last.agentKey;
    await yieldToIo();
  }
}

/** The most that each agent may keep for all to fit. What quiet agents leave unused goes to the others. */
function fairShare(outputs: Output[], quota: number): number {
  let left = quota;
  for (const [at, { bytes }] of outputs.toSorted((a, b) => a.bytes - b.bytes).entries()) {
    const share = Math.floor(left / (outputs.length - at));
    if (bytes > share) return share;
    left -= bytes;
  }
  return Infinity;
}

/** Keeps each agent's newest output up to its share. The one that crosses the line keeps its end. */
async function cutOutput(tx: Transaction, keys: number[], share: number): Promise<void> {
  const free = pluck(await lockAgents(tx, keys, tx.engine.lockFreeRows).execute(), 'key');
  // The excess is in bytes, and text is cut by characters.
  const dropped = sql`cast((length(output) * excess - 1) / octet_length(output) + 1 as integer)`;
  await sql`
    update agent_events set output = nullif(substr(output, ${dropped} + 1), '')
    from (
      select "agentKey", number,
        sum(octet_length(output)) over (partition by "agentKey" order by number desc) - cast(${share} as bigint) as excess
      from agent_events where ${tx.engine.isAnyOf('agentKey', free)} and output is not null
    ) as newest
    where agent_events."agentKey" = newest."agentKey" and agent_events.number = newest.number and excess > 0`.execute(
    tx.query,
  );
}

/** Brings the output of each enrolment key's agents within its quota, and says whether more is left to cut. */
export async function trimOutput(db: Database): Promise<boolean> {
  const quotas = await readOutputQuotas(db);
  if (quotas.length === 0) return false;
  const byKey = groupBy(await countOutput(db), ({ enrolledBy }) => enrolledBy);
  let isMoreLeft = false;
  for (const { key, maxOutputBytes, usedOutputBytes } of quotas) {
    const outputs = byKey.get(key) ?? [];
    const share = fairShare(outputs, maxOutputBytes);
    const tooLong = outputs.filter(({ bytes }) => bytes > share).toSorted((a, b) => b.bytes - a.bytes);
    const cut = tooLong.splice(0, AGENTS_PER_ROUND);
    for (const some of chunks(cut, AGENTS_PER_WRITE)) {
      await db.write((tx) => cutOutput(tx, pluck(some, 'agentKey'), share));
      await yieldToIo();
    }
    isMoreLeft ||= tooLong.length > 0;
    const used = cut.reduce((left, { bytes }) => left - (bytes - share), sumOf(outputs, 'bytes'));
    if (used !== usedOutputBytes) await db.write((tx) => recordOutput(tx, key, used));
  }
  return isMoreLeft;
}
