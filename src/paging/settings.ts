import type { Labels } from '../agents/labels.js';
import { matchesSelector } from '../agents/labels.js';
import type { Queries } from '../db/database.js';
import { fromJson, toJson } from '../db/json.js';
import type { PoolRow } from '../detection/pools/members.js';
import { indexBy, pluck, remember } from '../support/collections.js';
import { digestOf } from '../support/digest.js';
import { HOUR } from '../support/time.js';
import type { SilenceRow } from './holds/silences.js';
import { isInForce, silencesSince } from './holds/silences.js';
import type { OutageRow } from './outages/outage.js';
import { openOutagesOf } from './outages/store.js';
import type { Subscriber } from './subscriptions.js';
import { readSubscribers, subscribersOf } from './subscriptions.js';

/** Silences that ended longer ago than this are not read, since no fresh window is likely to last so long. */
export const SILENCE_MEMORY_MS = 24 * HOUR;

/** A pool, and its latest outage if that is not resolved. */
export type PoolWithOutage = PoolRow & { outage: OutageRow | undefined };

/** What decides who is paged in one project, at one instant. */
export class PagingSettings {
  /** The selectors of the silences that are in force. */
  readonly silenced: Labels[];
  /** A storm's agents mostly share their labels, so each set is matched once. */
  readonly #matched = new Map<string, Subscriber[]>();
  #bases: { held: string; fired: string } | undefined;

  constructor(
    readonly project: string,
    readonly now: number,
    readonly silences: SilenceRow[],
    readonly pools: PoolWithOutage[],
    readonly subscribers: Subscriber[],
  ) {
    this.silenced = silences
      .filter((silence) => isInForce(silence, now))
      .map(({ selector }) => fromJson(selector));
  }

  /** The channels that hear of an outage with these labels. */
  subscribersOf(labels: Labels): Subscriber[] {
    return remember(this.#matched, toJson(labels), () =>
      subscribersOf(this.subscribers, 'agent.offline', this.project, labels),
    );
  }

  /** The pool that an episode or an outage is about, unless it has been removed. */
  poolOf({ poolKey }: { poolKey: number | null }): PoolWithOutage | undefined {
    return this.pools.find(({ key }) => key === poolKey);
  }

  isSilenced(labels: Labels): boolean {
    return this.silenced.some((selector) => matchesSelector(labels, selector));
  }

  /** These differ whenever an outage that is held, or one that has fired, might be judged differently. */
  get bases(): { held: string; fired: string } {
    if (this.#bases) return this.#bases;
    const fired = digestOf([
      this.silences.map((silence) => [silence.id, silence.endsAt, isInForce(silence, this.now)]),
      this.subscribers
        .map(({ id, events, selector, severity, remindMs }) =>
          [id, events, selector, severity, remindMs].join(),
        )
        .toSorted(),
      this.pools.map(({ key, name, selector, labels, stableMs, graceMs }) => [
        key,
        name,
        selector,
        labels,
        stableMs,
        graceMs,
      ]),
    ]);
    const pools = this.pools.map(({ pageMembers, armedAt, downAt, outage }) => [
      [pageMembers, armedAt, downAt],
      [outage?.episodeSeq, outage?.hold],
    ]);
    this.#bases = { fired, held: digestOf([fired, pools]) };
    return this.#bases;
  }
}

/** Reads the settings of these projects, and gives a function that picks those of one. */
export async function readSettings(
  db: Queries,
  projects: string[],
  now: number,
): Promise<(project: string) => PagingSettings> {
  const silences = await silencesSince(db, projects, now - SILENCE_MEMORY_MS);
  const pools = await db.query
    .selectFrom('stillhere_pools')
    .selectAll()
    .where(db.engine.isAnyOf('project', projects))
    .orderBy('name')
    .execute();
  const outages = indexBy(await openOutagesOf(db, 'poolKey', pluck(pools, 'key')), ({ poolKey }) => poolKey);
  const withOutages = pools.map((pool) => Object.assign(pool, { outage: outages.get(pool.key) }));
  const subscribers = await readSubscribers(db, projects);
  const made = new Map<string, PagingSettings>();
  return (project) =>
    remember(made, project, () => {
      const own = <Row extends { project: string }>(rows: Row[]): Row[] =>
        rows.filter((row) => row.project === project);
      return new PagingSettings(project, now, own(silences), own(withOutages), own(subscribers));
    });
}

export async function readSettingsOf(db: Queries, project: string, now: number): Promise<PagingSettings> {
  return (await readSettings(db, [project], now))(project);
}
