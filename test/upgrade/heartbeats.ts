import type { World } from '../helpers/world.js';

const BEAT_SECONDS = 10;

/** Who is beating, in virtual time. It outlives a server, as agents do. */
export class Heartbeats {
  /** By agent: what follows `/ping/` in its URL. */
  readonly paths = new Map<string, string>();
  readonly #silent = new Set<string>();

  silence(...ids: string[]) {
    for (const id of ids) this.#silent.add(id);
  }

  resume(...ids: string[]) {
    for (const id of ids) this.#silent.delete(id);
  }

  resumeAll() {
    this.#silent.clear();
  }

  async beat(world: World) {
    const living = [...this.paths].filter(([id]) => !this.#silent.has(id));
    await Promise.all(
      living.map(async ([id, path]) => {
        const { status, text } = await world.ping(path);
        if (status >= 300) throw new Error(`The heartbeat of ${id} gave ${status}: ${text}`);
      }),
    );
  }

  async live(world: World, seconds: number) {
    for (let passed = 0; passed < seconds; passed += BEAT_SECONDS) {
      await this.beat(world);
      await world.run(BEAT_SECONDS * 1000);
    }
  }
}
