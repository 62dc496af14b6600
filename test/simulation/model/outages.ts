import { type History, UNNOTICED_MS } from './history.js';

/** How much calm time a sweep may take to act on a deadline or a return. */
const LATENESS_MS = 2500;
const HOUR_MS = 3_600_000;

/** A row of `agent_offline_alerts`. */
export interface EpisodeRow {
  id: string;
  agentKey: number;
  endedAt: number | null;
}

export interface Outage {
  id: string;
  agent: AgentRecord;
  labels: Record<string, string>;
  openedAt: number;
  /** The same for outages that were confirmed together. */
  transaction: number;
  /** The calm time when it opened, when its agent was surely back or gone, and when it ended. */
  calm: { opened: number; over?: number; ended?: number };
}

/** What one agent truly did. An agent that is removed and added again is another. */
export class AgentRecord {
  timeoutMs = 0;
  graceMs = 0;
  running = false;
  removed = false;
  diedAt = -Infinity;
  lastSentAt = -Infinity;
  /** The newest heartbeat that was acknowledged, and so was stored between these two times. */
  acknowledged: { sentAt: number; at: number } | undefined;
  /** No heartbeat can have been stored after this, whether it was acknowledged or not. */
  lastAnswer = { at: -Infinity, calmMs: 0, reading: 0 };
  inFlight = 0;
  overdueSince: number | undefined;
  outage: Outage | undefined;

  constructor(
    readonly history: History,
    readonly key: number,
    readonly id: string,
    public labels: Record<string, string>,
  ) {}

  died() {
    this.running = false;
    this.diedAt = this.history.now;
  }

  /** Call the result when the heartbeat is answered or its connection breaks. */
  beatSent() {
    const { history } = this;
    const sentAt = history.now;
    this.lastSentAt = sentAt;
    this.inFlight++;
    return (stored: boolean) => {
      this.inFlight--;
      this.lastAnswer = { at: history.now, calmMs: history.calmMs, reading: history.context.clock.time };
      if (stored && sentAt >= (this.acknowledged?.sentAt ?? 0))
        this.acknowledged = { sentAt, at: history.now };
    };
  }

  mayHaveBeatenSince(time: number) {
    return this.inFlight > 0 || this.lastAnswer.at >= time;
  }
}

/** Judges each episode, and each episode that is missing, by what the agents truly did. */
export class Outages {
  readonly agents = new Map<number, AgentRecord>();
  readonly all = new Map<string, Outage>();
  readonly #history: History;
  readonly #sweepMs: number;
  #transactions = 0;

  constructor(history: History, sweepMs: number) {
    this.#history = history;
    this.#sweepMs = sweepMs;
  }

  /** Takes the table as a transaction left it. */
  observe(rows: EpisodeRow[], beganAt: number) {
    this.#transactions++;
    for (const row of rows) {
      const outage = this.all.get(row.id) ?? this.#opened(row, beganAt);
      if (row.endedAt !== null && outage.calm.ended === undefined) this.#ended(outage);
    }
  }

  /** Checks that nothing is late, and says whether nothing more is to come. */
  check() {
    const settled = [...this.agents.values()].map((agent) =>
      agent.outage ? this.#checkEnd(agent.outage) : this.#checkOpening(agent),
    );
    return settled.every(Boolean);
  }

  #opened({ id, agentKey }: EpisodeRow, at: number) {
    const { context, calmMs } = this.#history;
    const agent = this.agents.get(agentKey);
    if (!agent) throw new Error(`${id} belongs to no agent`);
    context.note('episode opens', `${agent.id} ${id}`);
    const objection = this.#objectionToPaging(agent, at);
    if (objection) context.fail('no false page', `${agent.id} ${objection}`);
    const previous = [...this.all.values()].findLast((outage) => outage.agent === agent);
    if (agent.outage || (previous && !agent.mayHaveBeatenSince(previous.openedAt)))
      context.fail('one page', `${agent.id} has two episodes for one outage`);
    agent.outage = {
      id,
      agent,
      labels: agent.labels,
      openedAt: at,
      transaction: this.#transactions,
      calm: { opened: calmMs },
    };
    agent.overdueSince = undefined;
    this.all.set(id, agent.outage);
    return agent.outage;
  }

  #objectionToPaging(agent: AgentRecord, at: number) {
    const history = this.#history;
    const { acknowledged, timeoutMs, graceMs } = agent;
    if (agent.removed) return 'was removed';
    if (!agent.mayHaveBeatenSince(0)) return 'has never beaten';
    if (!acknowledged) return undefined;
    if (agent.diedAt < acknowledged.sentAt) return 'has been running and retrying since its last heartbeat';
    // A short step forwards looks like time passing, and a step back can hide a blackout of its own length.
    const blurs = history.steps.filter(
      (step) => step.at >= acknowledged.sentAt - UNNOTICED_MS && Math.abs(step.ms) < HOUR_MS,
    );
    const silentMs = history.watchableMs(acknowledged.sentAt, at) + blurs.length * UNNOTICED_MS;
    const interrupted = history.blackouts.some(
      ({ from, to }) => from >= acknowledged.at && to <= at && !agent.mayHaveBeatenSince(to),
    );
    const stepped = history.steps.some((step) => step.at >= acknowledged.sentAt);
    const neededMs = timeoutMs + graceMs + (interrupted && !stepped ? timeoutMs : 0);
    return silentMs < neededMs ? `was silent for ${silentMs} ms of watched time, not ${neededMs}` : undefined;
  }

  #ended(outage: Outage) {
    const { context, calmMs } = this.#history;
    const { agent } = outage;
    context.note('episode ends', `${agent.id} ${outage.id}`);
    if (!agent.removed && !agent.mayHaveBeatenSince(outage.openedAt))
      context.fail('closes what it opens', `${outage.id} ended while ${agent.id} was still down`);
    outage.calm.ended = calmMs;
    agent.outage = undefined;
  }

  #checkOpening(agent: AgentRecord) {
    const { context, calmMs, disturbedUntil, now } = this.#history;
    const { lastAnswer, timeoutMs, graceMs } = agent;
    if (agent.removed || !agent.acknowledged) return true;
    // After a step back the clock passes the last heartbeat's time again, and the silence starts anew there.
    const aheadMs = lastAnswer.reading - context.clock.time;
    const sinceMs = calmMs - lastAnswer.calmMs;
    const rewoundMs =
      this.#history.steps.some((step) => step.ms < 0 && step.at >= lastAnswer.at - UNNOTICED_MS) &&
      aheadMs <= UNNOTICED_MS
        ? 2 * timeoutMs + graceMs
        : 0;
    const allowanceMs = disturbedUntil > lastAnswer.at - UNNOTICED_MS ? timeoutMs : 0;
    const isDue = agent.inFlight === 0 && sinceMs >= timeoutMs + graceMs + allowanceMs + rewoundMs;
    agent.overdueSince = isDue ? (agent.overdueSince ?? calmMs) : undefined;
    if (calmMs - (agent.overdueSince ?? calmMs) > LATENESS_MS)
      context.fail(
        'no missed page',
        `${agent.id} has been silent for ${now - lastAnswer.at} ms, with no episode`,
      );
    return agent.running;
  }

  #checkEnd({ id, agent, openedAt, calm }: Outage) {
    const { context, calmMs } = this.#history;
    if (agent.removed || (agent.acknowledged?.sentAt ?? 0) > openedAt) calm.over ??= calmMs;
    if (calmMs - (calm.over ?? calmMs) > this.#sweepMs + LATENESS_MS)
      context.fail('closes what it opens', `${id} is still open, though ${agent.id} is back or gone`);
    return calm.over === undefined && !agent.running;
  }
}
