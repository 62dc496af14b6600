import { trace } from '@opentelemetry/api';
import type { Pool } from 'pg';
import { z } from 'zod';
import { createProject, DEFAULT_PROJECT, findProject, ProjectId } from '../agents/projects.js';
import type { Engine } from '../db/engine.js';
import { DIRECTORY } from '../db/migrate.js';
import { engineFor, openDatabase } from '../db/open.js';
import { check } from './arguments.js';
import { Calls, type Scope } from './calls.js';
import { createDiscovery, type Discovery } from './discovery.js';
import { type Presence, PresenceOptions, presenceFactory } from './presence.js';
import { createRegistry, type Registry } from './registry.js';
import { checkWindow, DEFAULT_STALENESS_WINDOW, UNBOUNDED_STALENESS_WINDOW } from './staleness.js';

/** The window and the tracer are the defaults for everything in the directory. */
export interface DirectoryOptions extends PresenceOptions {
  /** `sqlite:<path>`, `postgres://…` or `memory:`. */
  url?: string;
  /** Your own `pg` pool, instead of a URL. Closing the directory leaves it open. */
  pool?: Pool;
  /** Made if it does not exist. */
  project?: string;
}

export interface Directory {
  registry: Registry;
  discovery: Discovery;
  presence(options?: PresenceOptions): Presence;
  /** Waits for the calls in flight. */
  close(): Promise<void>;
}

const Options = PresenceOptions.extend({
  url: z
    .string()
    .regex(/^(sqlite:.+|memory:|postgres(ql)?:\/\/.*)$/s, 'must be sqlite:<path>, postgres://… or memory:')
    .optional(),
  pool: z
    .custom<Pool>((pool) => 'totalCount' in Object(pool), 'must be a Pool from the pg package')
    .optional(),
  project: ProjectId.default(DEFAULT_PROJECT),
});

/** `openDirectory`, with the means of reaching the database as an input. */
export async function openDirectoryWith(
  connect: (source: string | Pool) => Promise<Engine>,
  given: DirectoryOptions = {},
): Promise<Directory> {
  const {
    url,
    pool,
    project,
    tracer = trace.getTracer('stillhere'),
    ...options
  } = check('options', Options, given);
  const source = url ?? pool;
  if (!source || (url && pool)) throw new TypeError('url: name the database with either a url or a pool');
  const defaultWindow = url === 'memory:' ? UNBOUNDED_STALENESS_WINDOW : DEFAULT_STALENESS_WINDOW;
  const stalenessWindowMs = checkWindow(options.stalenessWindowMs, defaultWindow);

  const db = await openDatabase(await connect(source), [DIRECTORY]);
  try {
    if (!(await findProject(db, project))) await db.write((tx) => createProject(tx, { id: project }));
  } catch (error) {
    await db.close();
    throw error;
  }
  const scope: Scope = { db, project, stalenessWindowMs, tracer, calls: new Calls() };
  let closed: Promise<void> | undefined;
  return {
    registry: createRegistry(scope),
    discovery: createDiscovery(scope),
    presence: presenceFactory(scope),
    close: () => (closed ??= scope.calls.close().then(() => db.close())),
  };
}

/** Opens the database, and creates the directory's tables in it if they are missing. It sends no heartbeats. */
export function openDirectory(options: DirectoryOptions): Promise<Directory> {
  return openDirectoryWith(engineFor, options);
}
