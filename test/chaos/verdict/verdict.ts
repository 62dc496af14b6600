import { judgeDesk } from './desks.js';
import { judgeAudit, judgeSilences, judgeTroubles } from './episodes.js';
import type { Evidence } from './evidence.js';
import { judgeGuest, judgePager } from './pagers.js';

/** Holds what was recorded and sent against what the agents did. Every episode must have ended by now. */
export function judge(evidence: Evidence) {
  const { deaths, held } = evidence.fleet;
  const [silences, troubles] = [judgeSilences(evidence), judgeTroubles(evidence)];
  const { paged, raced, starved } = silences;
  const causes = new Map([...silences.causes, ...troubles.causes]);
  const pagers = evidence.pagers.map((pager) => judgePager(pager, evidence, causes));
  const falsePages = [...silences.falsePages, ...troubles.falsePages];
  const lost = [silences, troubles, ...pagers].flatMap((part) => part.lost);
  const countOf = (reason: string) => evidence.troubles.filter((trouble) => trouble.reason === reason).length;
  const heldCount = [...paged].filter(({ agentId }) => held.has(agentId)).length;
  return {
    died: deaths.length,
    paged: paged.size - heldCount,
    held: heldCount,
    pools: countOf('pool_below_minimum'),
    gateways: countOf('silence'),
    failed: countOf('failure'),
    missed: countOf('missed_run'),
    lost: lost.length,
    false: falsePages.length,
    repeats: pagers.reduce((sum, { repeats }) => sum + repeats, 0),
    raced,
    starved,
    breaches: [
      ...falsePages,
      ...(starved > deaths.length / 10
        ? [`inconclusive: this machine was too busy to run ${starved} agents`]
        : []),
      ...lost,
      ...pagers.flatMap(({ breaches }) => breaches),
      ...evidence.guests.flatMap((guest) => judgeGuest(guest, evidence)),
      ...evidence.desks.flatMap((desk) => judgeDesk(desk, evidence)),
      ...judgeAudit(evidence),
    ],
  };
}
