import type { Episode, Subject } from '../truth/subject.js';
import type { World } from '../truth/world.js';
import { Channel, type Request } from './channel.js';

/** One event of one episode. */
export interface Telling {
  key: string;
  /** The channel's clear time when it took the request. */
  takenAtMs?: number;
}

/** A webhook's request, when it is first seen. */
export interface Batch {
  type: string;
  episodes: Episode[];
}

/** What a webhook has been sent. */
export class Webhook extends Channel {
  readonly openings = new Map<Episode, Telling>();
  readonly ends = new Map<Episode, Telling>();
  readonly #world: World;
  /** By key: the ids of the agents in a request that was last answered with 400. */
  readonly #rejected = new Map<string, string[]>();

  constructor(world: World, name: string) {
    super(world.history, name, 0);
    this.#world = world;
  }

  knows(episode: Episode) {
    return this.openings.get(episode)?.takenAtMs !== undefined;
  }

  isBlockedFor({ name }: Subject) {
    for (const names of this.#rejected.values()) if (names.includes(idOf(name))) return true;
    return false;
  }

  /** Gives what is new in the request. */
  received(request: Request): Batch {
    const { context } = this.history;
    const { key, sender, outcome, taken } = request;
    const { type, data }: { type: string; data: { episodes: { id: string }[] } } = JSON.parse(request.body);
    const all = data.episodes.flatMap(({ id }) => this.#world.episodes.get(id) ?? []);
    const names = all.map(({ subject }) => subject.name);
    context.note(`send ${outcome}`, `${sender.name} to ${this.name}: ${type} ${names.join(', ')} ${key}`);
    if (all.length < data.episodes.length)
      context.fail('no false page', `${key} has an episode that was never recorded`);
    this.arrived(request);
    if (outcome === '400') this.#rejected.set(key, names.map(idOf));
    else if (outcome === 'accepted') this.#rejected.delete(key);
    const tellings = type === 'agent.offline' ? this.openings : this.ends;
    if (!['agent.offline', 'agent.online'].includes(type)) return { type, episodes: [] };
    const episodes = all.filter((episode) => !tellings.has(episode));
    for (const episode of all) {
      const known = tellings.get(episode) ?? { key };
      if (known.key !== key)
        context.fail('one page', `${this.name} got ${type} of ${episode.id} under two keys`);
      if (taken) known.takenAtMs ??= this.clearMs;
      tellings.set(episode, known);
    }
    return { type, episodes };
  }
}

/** An agent that is added again under its old id has a new ending to its name. */
function idOf(name: string) {
  return name.replace(/-v\d+$/, '');
}
