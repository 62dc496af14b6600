import type { SharedDatabase } from '../cluster/database.js';
import { AgentRecord } from './agents.js';
import { type FiringRow, Firings } from './firings.js';
import type { History } from './history.js';
import { Holds } from './holds.js';
import { Incidents } from './incidents.js';
import { type EpisodeRow, Outages } from './outages.js';
import { Pages } from './pages.js';

const EPISODES = `select episode.id, "agentKey", episode.reason, "lastSeen", "heldBy", episode."endedAt", incident.id as incident
  from agent_offline_alerts as episode left join stillhere_incidents as incident on incident.seq = "incidentSeq"
  order by episode.seq`;

const FIRINGS = `select "ruleId", episode.id as "episodeId", outcome
  from stillhere_firings as firing join agent_offline_alerts as episode on episode.seq = "episodeSeq"
  where outcome is not null order by firing.seq`;

const PENDING = `select 'event ' || event as what from stillhere_outbox
  union all select 'delivery of ' || event from stillhere_deliveries where "deliveredAt" is null
  union all select 'firing' from stillhere_firings where outcome is null`;

/** All the checkers, and what they read from the database. */
export class Model {
  readonly outages: Outages;
  readonly pages: Pages;
  readonly holds: Holds;
  readonly incidents: Incidents;
  readonly firings: Firings;
  readonly #history: History;
  readonly #database: SharedDatabase;

  constructor(history: History, database: SharedDatabase, sweepMs: number) {
    this.#history = history;
    this.#database = database;
    this.outages = new Outages(history, sweepMs);
    this.pages = new Pages(history, this.outages);
    this.holds = new Holds(history, this.outages);
    this.incidents = new Incidents(history, this.outages);
    this.firings = new Firings(history, this.outages);
    database.onCommit = (beganAt) => this.#observe(beganAt);
  }

  /** Checks that nothing is late, and names what is still to come. */
  check() {
    const { features, stormy } = this.#history.context;
    const { outages, pages, holds, firings, incidents } = this;
    const checkers = { outages, pages, holds, firings, ...(features.has('pager') && { incidents }) };
    const awaited = Object.entries(checkers).flatMap(([name, checker]) => (checker.check() ? [] : name));
    if (stormy) return ['faults'];
    return awaited.length > 0
      ? awaited
      : this.#database.read<{ what: string }>(PENDING).map(({ what }) => what);
  }

  #observe(beganAt: number) {
    const database = this.#database;
    const { outages, holds, firings } = this;
    if (this.#history.context.features.has('goodbyes')) {
      const keys = database.read<{ key: number }>('select key from agents').map(({ key }) => key);
      for (const [key, subject] of outages.subjects)
        if (subject instanceof AgentRecord && !subject.removed && !keys.includes(key))
          subject.vanished(beganAt);
    }
    if (holds.pool)
      holds.pool.armed ||=
        database.read('select 1 from stillhere_pools where "armedAt" is not null').length > 0;
    const changed = outages.observe(database.read<EpisodeRow>(EPISODES), beganAt);
    for (const outage of changed) holds.judge(outage, beganAt);
    if (firings.rules.length > 0) firings.observe(database.read<FiringRow>(FIRINGS), changed);
  }
}
