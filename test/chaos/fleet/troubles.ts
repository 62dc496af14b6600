import type { EpisodeReason } from '../../../src/detection/tables.js';
import { type Desk, hasOpenOutage } from '../receivers/desk.js';
import { hasEndOf, pageOf } from '../receivers/pager.js';
import type { Stage } from '../stage.js';
import { until } from '../waiting.js';
import type { Span } from './fleet.js';

/** An outage of a pool, a gateway or a job, from when it was caused until its remedy began. */
export interface Trouble extends Span {
  agentId: string;
  reason: EpisodeReason;
  /** The desk that must get one incident for it. */
  desk?: string;
}

interface Plot extends Pick<Trouble, 'agentId' | 'reason'> {
  desk?: Desk;
  cause(): unknown;
  remedy(): unknown;
}

/** Causes a trouble, remedies it once it has paged, and waits for its end. It gives the page. */
export async function goThrough(stage: Stage, plot: Plot) {
  const { agentId, reason, desk } = plot;
  const [pager] = stage.pagers;
  const trouble = { agentId, reason, desk: desk?.name, from: Date.now(), to: Infinity };
  stage.troubles.push(trouble);
  await plot.cause();
  const page = await until(`${agentId} is paged`, () => pageOf(pager, agentId, trouble.from));
  if (desk) await until(`${desk.name} has an incident`, () => hasOpenOutage(desk));
  trouble.to = Date.now();
  await plot.remedy();
  await until(`the page of ${agentId} is closed`, () => hasEndOf(pager, page, agentId));
  if (desk) await until(`the incident at ${desk.name} is resolved`, () => !hasOpenOutage(desk));
  return page;
}

/** Once at least, and then again and again until the faults are over. */
export async function allThrough(stage: Stage, round: () => Promise<unknown>) {
  do await round();
  while (!stage.isOver);
}
