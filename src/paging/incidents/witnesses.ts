import { sql } from 'kysely';
import { eachLabel, type Labels } from '../../agents/labels.js';
import type { AgentKeySelect } from '../../agents/select.js';
import { LABELS, scanAgents, selectAgentKeys } from '../../agents/select.js';
import { keysWithLabel, matchesAny } from '../../agents/tags.js';
import { countIf } from '../../db/expressions.js';
import type { Json } from '../../db/json.js';
import { fromJson, toJson } from '../../db/json.js';
import type { EpisodeRow } from '../../detection/episodes/episodes.js';
import { graceAt, hasBeaten, isOnline, timeoutAt } from '../../detection/liveness-sql.js';
import { distinct, indexBy, pluck, remember, sumOf } from '../../support/collections.js';
import type { Thresholds } from '../../time/watched-time.js';
import { JOIN_WINDOW_MS, STORM_SIZE } from './clusters.js';
import type { FleetView } from './silent-together.js';
import { isQuiet, SAMPLE_SIZE } from './silent-together.js';
import { mayHaveTipped } from './spares.js';

/**
 * A silent agent that ties an outage to a cause, since only heartbeats show when something died. A silent agent is
 * its own witness. A pool's is the member that took it below its minimum, and a job's is an agent that went down with
 * one of its labels.
 */
export interface Witness extends Thresholds {
  agentKey: number;
  /** Its last heartbeat. */
  since: number;
  labels: Labels;
}

/** A label is down if this share of the agents that have it are silent. */
const DOWN_SHARE = 0.8;

interface LabelHealth {
  holders: number;
  quiet: number;
  lastHeard: number;
}

type WitnessSelect = { execute(): Promise<(Omit<Witness, 'labels'> & { labels: Json<Labels> })[]> };

/** Looks in one project's fleet for what outages have in common. It remembers its answers, so use it for one batch. */
export class Witnesses {
  readonly #fleet: FleetView;
  readonly #health = new Map<string, Promise<LabelHealth>>();
  readonly #latest = new Map<string, Promise<Witness | undefined>>();

  constructor(fleet: FleetView) {
    this.#fleet = fleet;
  }

  /** How the agents that have the label and send heartbeats are doing. */
  healthOf(label: Labels): Promise<LabelHealth> {
    return remember(this.#health, toJson(label), () => this.#readHealth(label));
  }

  async isDown(label: Labels): Promise<boolean> {
    const { holders, quiet } = await this.healthOf(label);
    return holders >= 2 && quiet >= DOWN_SHARE * holders;
  }

  /** The label that a few agents share is their cause only if it is down. A storm's always is. */
  async ifTelling(cause: Labels, size: number): Promise<Labels> {
    return size >= STORM_SIZE || (Object.keys(cause).length > 0 && (await this.isDown(cause))) ? cause : {};
  }

  async ofPool(episode: EpisodeRow, wasHeld: boolean): Promise<Witness | undefined> {
    const { settings, watched } = this.#fleet;
    const pool = settings.poolOf(episode);
    // It may have been below its minimum for longer than its grace, with members that were silenced or merely late.
    const shortAt = Math.max(episode.since, (wasHeld ? watched.now : episode.openedAt) - episode.graceMs);
    const member = pool && (await this.#latestSilent(fromJson(pool.selector), shortAt));
    // A member that died long before did not take it below its minimum: goodbyes or an edit did.
    return member && mayHaveTipped(member, episode.since, watched) ? member : undefined;
  }

  async ofJob({ since, lastSeen, openedAt }: EpisodeRow, labels: Labels): Promise<Witness | undefined> {
    for (const label of eachLabel(labels)) {
      if (!(await this.isDown(label))) continue;
      const agent = await this.#latestSilent(label, Math.min(since + JOIN_WINDOW_MS, openedAt));
      // A job that has succeeded since was not stopped by that outage.
      if (agent && lastSeen <= agent.since + agent.timeoutMs) return agent;
    }
    return undefined;
  }

  /** For each of these agents, one of its children that fell silent with it. */
  async childrenOf(keys: number[]): Promise<Map<number | null, Witness>> {
    const { db, watched } = this.#fleet;
    const parent = sql`(select "lastSeen" from agents as parent where parent.key = agents."parentKey")`;
    const chosen = await db.query
      .selectFrom('agents')
      .select(['parentKey', sql<number>`max(key)`.as('key')])
      .where(db.engine.isAnyOf('parentKey', keys))
      .where(sql<boolean>`agents."parentKey" is not null and ${isQuiet(watched)}`)
      .where(sql<boolean>`abs(agents."lastSeen" - ${parent}) <= 2 * ${timeoutAt(watched)}`)
      .groupBy('parentKey')
      .execute();
    const children = await this.byKey(pluck(chosen, 'key'));
    return new Map(
      chosen.flatMap(({ parentKey, key }) =>
        distinct([children.get(key)]).map((child) => [parentKey, child]),
      ),
    );
  }

  /** Those of these agents that are quiet. */
  async byKey(keys: number[]): Promise<Map<number | null, Witness>> {
    if (keys.length === 0) return new Map();
    const { db, settings } = this.#fleet;
    const rows = await this.#select(selectAgentKeys(db, settings.project, {}, keys)).execute();
    return indexBy(rows.map(toWitness), ({ agentKey }) => agentKey);
  }

  #select(agents: AgentKeySelect): WitnessSelect {
    const { watched } = this.#fleet;
    return agents
      .where(isQuiet(watched))
      .select(['agents.key as agentKey', 'agents.lastSeen as since', LABELS.as('labels')])
      .select([timeoutAt(watched).as('timeoutMs'), graceAt(watched).as('graceMs')]);
  }

  #latestSilent(labels: Labels, before: number): Promise<Witness | undefined> {
    const { db, settings, watched } = this.#fleet;
    return remember(this.#latest, `${before} ${toJson(labels)}`, async () => {
      const rows = await scanAgents(db, settings.project, labels, (agents) =>
        this.#select(
          agents
            .where('agents.lastSeen', '<=', before)
            .where(sql<boolean>`not ${matchesAny(settings.silenced)}`)
            // One that is offline says more than one that is only overdue.
            .orderBy(isOnline(watched))
            .orderBy('agents.lastSeen', 'desc')
            .limit(1),
        ),
      );
      return rows.map(toWitness).toSorted((a, b) => b.since - a.since)[0];
    });
  }

  async #readHealth(label: Labels): Promise<LabelHealth> {
    const { db, settings, watched } = this.#fleet;
    const beats = sql<boolean>`agents.schedule is null and ${hasBeaten}`;
    const health = [
      countIf().as('holders'),
      countIf(isQuiet(watched)).as('quiet'),
      sql<number>`coalesce(max(agents."lastSeen"), 0)`.as('lastHeard'),
    ];
    // Most labels are plainly alive, which a few of their holders show without a scan.
    const some = await keysWithLabel(db, label, SAMPLE_SIZE);
    const sample = await selectAgentKeys(db, settings.project, {}, some)
      .where(beats)
      .select(health)
      .executeTakeFirstOrThrow();
    if (some.length < SAMPLE_SIZE || sample.quiet < sample.holders / 2) return sample;
    const parts = await scanAgents(db, settings.project, label, (agents) =>
      agents.where(beats).select(health),
    );
    return {
      holders: sumOf(parts, 'holders'),
      quiet: sumOf(parts, 'quiet'),
      lastHeard: Math.max(0, ...pluck(parts, 'lastHeard')),
    };
  }
}

function toWitness(row: Omit<Witness, 'labels'> & { labels: Json<Labels> }): Witness {
  return { ...row, labels: fromJson(row.labels) };
}
