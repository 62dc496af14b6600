import { type AuditRow, checkAuditRows } from './audit.js';
import { Causes } from './causes.js';
import { type EpisodeRow, Episodes } from './episodes.js';
import { type FiringRow, Firings } from './firings.js';
import { Holds } from './holds.js';
import type { Request } from './inbox/channel.js';
import { People } from './inbox/people.js';
import { Webhook } from './inbox/webhook.js';
import { CatchUps } from './rules/catch-ups.js';
import { Doubts } from './rules/doubts.js';
import { Ends } from './rules/ends.js';
import { type Evidence, factsSince } from './rules/evidence.js';
import { checkGrouping } from './rules/incidents.js';
import { LiveNews } from './rules/live-news.js';
import { Notices } from './rules/notices.js';
import { checkOpenings, checkPage } from './rules/pages.js';
import { Reminders } from './rules/reminders.js';
import { Sentences } from './rules/sentences.js';
import { Failures, Told } from './rules/told.js';
import type { History } from './truth/history.js';
import { World } from './truth/world.js';

const EPISODES = `select id, "agentKey", "agentName", reason, "endedAt" from agent_offline_alerts order by seq`;

const FIRINGS = `select "ruleId", episode.id as "episodeId", outcome
  from stillhere_firings as firing join agent_offline_alerts as episode on episode.seq = "episodeSeq"
  where outcome is not null order by firing.seq`;

const ARMED_POOLS = 'select name from stillhere_pools where "armedAt" is not null';

/** Reads the facts that detection and automation record. Paging is judged only by what the receivers get. */
type Read = <Row>(query: string) => Row[];

/** Gathers the evidence, and puts it to each rule. */
export class Checker {
  readonly world: World;
  readonly firings: Firings;
  readonly reminders: Reminders;
  readonly evidence: Evidence;
  readonly #read: Read;
  readonly #episodes: Episodes;
  readonly #ends: Ends;
  readonly #catchUps: CatchUps;
  readonly #doubts: Doubts;
  readonly #liveNews: LiveNews;
  /** Each says whether nothing more is to come. */
  readonly #checks: Record<string, { check(): boolean }>;

  constructor(history: History, read: Read, sweepMs: number) {
    const world = new World(history);
    const holds = new Holds(world);
    const evidence = { history, world, holds, causes: new Causes(world, holds), channels: [] };
    this.world = world;
    this.evidence = evidence;
    this.firings = new Firings(evidence);
    this.reminders = new Reminders(evidence);
    this.#read = read;
    this.#episodes = new Episodes(world, sweepMs);
    this.#ends = new Ends(evidence);
    const told = new Told(evidence);
    this.#catchUps = new CatchUps(evidence, told);
    this.#doubts = new Doubts(evidence);
    this.#liveNews = new LiveNews(evidence, told);
    this.#checks = {
      episodes: this.#episodes,
      pages: told,
      escalations: this.#doubts,
      notices: new Notices(evidence),
      failures: new Failures(evidence),
      reminders: this.reminders,
      ends: this.#ends,
      firings: this.firings,
    };
  }

  addChannel(name: string, type: 'webhook' | 'pagerduty' | 'email') {
    const channel = type === 'webhook' ? new Webhook(this.world, name) : new People(this.world, name, type);
    this.evidence.channels.push(channel);
    const receive = (request: Request) => {
      this.sample();
      if (channel instanceof Webhook) this.#judgeBatch(channel, request);
      else this.#judgeMessage(channel, request);
    };
    return { channel, receive };
  }

  /** Takes in how things stand. Call it before and after each edit, so that no brief state goes unseen. */
  sample() {
    this.world.sample();
    this.evidence.holds.sample();
  }

  /** Checks that nothing is late, and names what is still to come. */
  tick() {
    this.sample();
    for (const channel of this.evidence.channels) channel.tick();
    return Object.keys(this.#checks).filter((name) => !this.#checks[name].check());
  }

  /** Takes a commit: when its transaction began, and its writes, such as `delete agents`. */
  observe(beganAt: number, writes: ReadonlySet<string>) {
    const { world } = this;
    const wrote = (table: string) => writes.has(`insert ${table}`) || writes.has(`update ${table}`);
    if (writes.has('delete agents')) {
      const keys = this.#read<{ key: number }>('select key from agents').map(({ key }) => key);
      for (const agent of world.agents)
        if (!agent.removed && !keys.includes(agent.key)) agent.vanished(beganAt);
    }
    if (wrote('stillhere_pools') && world.pools.some(({ armedAt }) => armedAt === Infinity)) {
      const names = this.#read<{ name: string }>(ARMED_POOLS).map(({ name }) => `Pool ${name}`);
      for (const pool of world.pools)
        if (names.includes(pool.name)) pool.armedAt = Math.min(pool.armedAt, world.history.now);
    }
    if (wrote('agent_offline_alerts')) {
      this.sample();
      this.#episodes.observe(this.#read<EpisodeRow>(EPISODES), beganAt);
      this.sample();
    }
    if (wrote('stillhere_firings')) this.firings.observe(this.#read<FiringRow>(FIRINGS));
  }

  checkAudit() {
    checkAuditRows(
      this.evidence,
      this.firings,
      this.#read<AuditRow>('select action, details from stillhere_audit'),
    );
  }

  #judgeBatch(webhook: Webhook, request: Request) {
    const batch = webhook.received(request);
    checkOpenings(this.evidence, webhook, batch);
    this.#ends.sent(webhook, batch);
    this.#doubts.sent(webhook, batch);
    const { history } = this.evidence;
    const since = factsSince(this.evidence, history.now);
    const isOver = batch.all.every(
      ({ ended }) => ended && (batch.type !== 'agent.offline' || ended.at < since),
    );
    if (batch.all.length > 0 && isOver) this.#liveNews.sentBacklog(webhook, batch.from, batch.all);
  }

  #judgeMessage(channel: People, request: Request) {
    const { evidence } = this;
    const { letter, from, message, isNew, take } = channel.received(request);
    const isCatchUp = !message && letter.title?.startsWith('Already over: ');
    const since = factsSince(evidence, from);
    const isPast =
      message?.reading?.isLate &&
      message.reading.mentions.length === 1 &&
      message.named.some(({ ended }) => ended && ended.at < since);
    if (isCatchUp || isPast || message?.closes) this.#liveNews.sentBacklog(channel, from);
    if (isCatchUp) this.#catchUps.received(channel, letter, from);
    if (!message) return;
    if (isNew) {
      this.#doubts.received(channel, message);
      checkPage(evidence, channel, message);
      if (message.reading) new Sentences(evidence, channel, message, message.reading).check();
      checkGrouping(evidence, channel, message);
      this.reminders.received(channel, message);
      this.#ends.received(channel, message);
    }
    take();
  }
}
