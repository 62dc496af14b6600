import type { Episode } from '../truth/subject.js';
import type { World } from '../truth/world.js';
import { Channel, isRefusal, isRejection, type Request } from './channel.js';
import { readNotice } from './notices.js';

/** One event of one episode. */
export interface Telling {
  key: string;
  severity: string;
  /** The channel's clear time when it took the request. */
  takenAtMs?: number;
  /** For all that its sender knows, it has arrived. */
  mayHaveArrived?: boolean;
  /** The episodes in its request, if that was rejected when it was last tried and has to wait for a retry. */
  rejectedWith?: Episode[];
}

/** A webhook's request. */
export interface Batch {
  type: string;
  severity: string;
  /** It was composed between then and now. */
  from: number;
  all: Episode[];
  /** Those that it is the first to bring this news of. */
  episodes: Episode[];
  unconfirmed: Episode[];
  /** Those of which it is a second opening, at a higher severity. */
  escalated: Episode[];
}

interface Body {
  type: string;
  data: {
    severity: string;
    title?: string;
    channelId?: string;
    episodes: { id: string; unconfirmed?: true }[];
  };
}

/** What a webhook has been sent. */
export class Webhook extends Channel {
  readonly openings = new Map<Episode, Telling>();
  readonly escalations = new Map<Episode, Telling>();
  readonly ends = new Map<Episode, Telling>();
  readonly #world: World;

  constructor(world: World, name: string) {
    super(world.history, name, 0);
    this.#world = world;
  }

  knows(episode: Episode) {
    return this.openings.get(episode)?.takenAtMs !== undefined;
  }

  isBlockedFor(episode: Episode) {
    return this.rejectedWith(episode) !== undefined;
  }

  /** All the episodes in the rejected request that holds this one's next news. */
  rejectedWith(episode: Episode) {
    return (
      this.openings.get(episode)?.rejectedWith ??
      this.escalations.get(episode)?.rejectedWith ??
      this.ends.get(episode)?.rejectedWith
    );
  }

  received(request: Request): Batch {
    const { context } = this.history;
    const { key, sender, outcome } = request;
    const { type, data }: Body = JSON.parse(request.body);
    const { severity, title } = data;
    const among = (shown: Body['data']['episodes']) =>
      shown.flatMap(({ id }) => this.#world.episodes.get(id) ?? []);
    const all = among(data.episodes);
    const names = all.map(({ subject }) => subject.name).join(', ');
    context.note(`send ${outcome}`, `${sender.name} to ${this.name}: ${type} ${severity} ${names} ${key}`);
    if (all.length < data.episodes.length)
      context.fail('no false page', `${key} has an episode that was never recorded`);
    const from = this.arrived(request);
    const notice = title ? readNotice(title) : undefined;
    if (notice && notice.topic !== 'passing') this.noticed(data.channelId ?? 'watch', notice.topic, request);
    const unconfirmed = among(data.episodes.filter((shown) => shown.unconfirmed));
    const batch: Batch = { type, severity, from, all, episodes: [], unconfirmed, escalated: [] };
    for (const episode of all) this.#tell(batch, episode, request);
    return batch;
  }

  #tell(batch: Batch, episode: Episode, { key, outcome, taken }: Request) {
    const { type, severity, all } = batch;
    const isEscalation = this.openings.get(episode)?.severity === 'warning' && severity === 'critical';
    const tellings = type !== 'agent.offline' ? this.ends : isEscalation ? this.escalations : this.openings;
    if (!tellings.has(episode)) batch[tellings === this.escalations ? 'escalated' : 'episodes'].push(episode);
    const telling = tellings.get(episode) ?? { key, severity };
    tellings.set(episode, telling);
    // What closes an old address has a key of its own, and so has each part of a batch that a new outage overtook.
    const mayBeTakenApart = telling.rejectedWith?.some((each) => each.subject.episodes.at(-1) !== each);
    if (telling.key !== key && telling.mayHaveArrived && !this.isRetired && !mayBeTakenApart)
      this.history.context.fail('one page', `${this.name} got ${type} of ${episode.id} under two keys`);
    telling.key = key;
    if (taken) telling.takenAtMs ??= this.clearMs;
    // A body that is too large now was too large before.
    telling.mayHaveArrived = outcome !== '413' && (telling.mayHaveArrived || !isRefusal(outcome));
    const isHalved = all.length > 1 && outcome === '413';
    telling.rejectedWith = isRejection(outcome) && !isHalved ? all : undefined;
  }
}
