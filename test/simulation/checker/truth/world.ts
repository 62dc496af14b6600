import type { AgentRecord } from './agents.js';
import type { History } from './history.js';
import type { JobRecord } from './job.js';
import type { PoolRecord } from './pool.js';
import { Silences } from './silences.js';
import type { Episode, Subject } from './subject.js';

/** Everything that the workload has made, with what has happened to it. */
export class World {
  readonly agents: AgentRecord[] = [];
  readonly pools: PoolRecord[] = [];
  readonly subjects: Subject[] = [];
  /** Agents and jobs, by their key in the database. */
  readonly byKey = new Map<number, Subject>();
  readonly byName = new Map<string, Subject>();
  readonly episodes = new Map<string, Episode>();
  readonly silences: Silences;

  constructor(readonly history: History) {
    this.silences = new Silences(history);
  }

  add(subject: AgentRecord | JobRecord | PoolRecord, key?: number) {
    this.subjects.push(subject);
    this.byName.set(subject.name, subject);
    if (key !== undefined) this.byKey.set(key, subject);
    if (subject.kind === 'agent') this.agents.push(subject);
    if (subject.kind === 'pool') this.pools.push(subject);
  }

  /** Call it often, and before judging anything. */
  sample() {
    this.silences.sample();
    for (const pool of this.pools) if (!pool.removed) pool.sample(this.agents, this.silences);
    for (const subject of this.subjects)
      if (subject.removed ? subject.episode : subject.mayBeOffline()) subject.offlineAt = this.history.now;
  }
}
