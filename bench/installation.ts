import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { sql } from 'kysely';
import { hashSecret } from '../src/access/secrets.js';
import { type Database, readNow } from '../src/db/database.js';
import { engineFor, openDatabase } from '../src/db/open.js';
import { ADMIN_TOKEN, bearer, call, P } from '../test/helpers/http.js';
import { createDatabase, runSql } from '../test/helpers/programs/postgres.js';
import { shuffled } from './load.js';
import { CLI, type Listener, listener } from './processes.js';

export interface Backend {
  name: 'SQLite' | 'PostgreSQL';
  postgres?: { url: string; pid: number };
}

export const ENROLMENT_KEY = 'she_the-key-of-the-benchmarks-fleet0';
const SEED_BATCH = 20_000;

export const idOf = (number: number): string => `agent-${String(number).padStart(7, '0')}`;
export const tokenOf = (number: number): string => `sha_${hashSecret(String(number)).slice(0, 32)}`;
export const numbersTo = (count: number): number[] => Array.from({ length: count }, (_value, at) => at + 1);

export type Credential = 'token' | 'enrolment key';

export function pingPathOf(number: number, by: Credential = 'token'): string {
  return by === 'token' ? `/ping/${tokenOf(number)}` : `/ping/${ENROLMENT_KEY}/${idOf(number)}`;
}

export function pingPaths(count: number, by?: Credential): string[] {
  return shuffled(numbersTo(count)).map((number) => pingPathOf(number, by));
}

/** Writes rows as enrolment would, but in bulk: a million through the API would take minutes. */
async function seed(db: Database, count: number): Promise<void> {
  const now = await readNow(db);
  await sql`insert into stillhere_enrolment_keys (id, hash, project, name, labels, ephemeral, "createdAt")
    values ('ek_bench', ${hashSecret(ENROLMENT_KEY)}, 'default', 'bench', '{}', 0, ${now})`.execute(db.query);
  for (let from = 0; from < count; from += SEED_BATCH) {
    const key = numbersTo(Math.min(SEED_BATCH, count - from)).map((number) => from + number);
    const rows = sql`${db.engine.table({ key, id: key.map(idOf), hash: key.map((each) => hashSecret(tokenOf(each))) })} as seed`;
    const zone = sql`'z' || (key % 10)`;
    await db.write(async ({ query }) => {
      await sql`insert into agents (project, id, status, "lastSeen", "newAt", "enrolledBy")
        select 'default', id, 'RUNNING', ${sql.lit(now)}, ${sql.lit(now)}, 1 from ${rows} order by key`.execute(
        query,
      );
      await sql`insert into agent_details ("agentKey", words, name, labels, capabilities, adapters, metadata, "createdAt")
        select key, id, id, '{"zone":"' || ${zone} || '"}', '[]', '[]', '{}', ${sql.lit(now)} from ${rows}`.execute(
        query,
      );
      await sql`insert into agent_tags select key, 'label:zone', ${zone} from ${rows}`.execute(query);
      await sql`insert into agent_tokens (hash, id, "agentKey", "createdAt")
        select hash, 'tok_' || substr(hash, 1, 16), key, ${sql.lit(now)} from ${rows} order by hash`.execute(
        query,
      );
    });
  }
}

/** The built server with default settings, on a database of its own that holds a fleet. */
export class Installation {
  server!: Listener;

  private constructor(
    readonly backend: Backend,
    readonly folder: string,
    readonly databaseUrl: string,
    readonly db: Database,
  ) {}

  static async with<Result>(
    backend: Backend,
    agents: number,
    work: (installation: Installation) => Promise<Result>,
  ): Promise<Result> {
    const folder = mkdtempSync(join(tmpdir(), 'stillhere-bench-'));
    const created = backend.postgres && (await createDatabase(backend.postgres.url));
    const url = created?.url ?? `sqlite:${join(folder, 'stillhere.db')}`;
    const installation = new Installation(backend, folder, url, await openDatabase(await engineFor(url)));
    try {
      await seed(installation.db, agents);
      // A database that has run for a while has statistics, and no load of dirty pages to write.
      if (created) for (const statement of ['vacuum analyze', 'checkpoint']) await runSql(url, statement);
      await installation.start();
      return await work(installation).finally(() => installation.server.stop());
    } finally {
      await installation.db.close();
      if (created && backend.postgres)
        await runSql(backend.postgres.url, `drop database ${created.name} with (force)`);
      rmSync(folder, { recursive: true });
    }
  }

  get env(): Record<string, string | undefined> {
    return {
      STILLHERE_DATA_DIR: this.folder,
      STILLHERE_DATABASE_URL: this.backend.postgres && this.databaseUrl,
      STILLHERE_ADMIN_TOKEN: ADMIN_TOKEN,
      STILLHERE_LOG_LEVEL: 'warn',
      STILLHERE_PORT: this.server ? new URL(this.server.url).port : '0',
    };
  }

  async start(): Promise<void> {
    this.server = await listener([CLI, 'serve'], this.env);
  }

  /** Calls the default project's API, or any path that starts with `//`. */
  async api(method: string, path: string, body?: unknown): Promise<Awaited<ReturnType<typeof call>>> {
    const url = this.server.url + (path.startsWith('//') ? path.slice(1) : P + path);
    const reply = await call(method, url, body, bearer(ADMIN_TOKEN));
    if (reply.status >= 300) throw new Error(`${method} ${path} gave ${reply.status}: ${reply.text}`);
    return reply;
  }

  async count(from: string): Promise<number> {
    return (
      (await sql<{ count: number }>`select count(*) as count from ${sql.raw(from)}`.execute(this.db.query))
        .rows[0]?.count ?? 0
    );
  }

  /** Sets columns of the agents with the first keys, a few at a time so that the server is never locked out. */
  async update(count: number, assignments: string): Promise<void> {
    for (let from = 0; from < count; from += SEED_BATCH) {
      const statement = `update agents set ${assignments} where key > ${from} and key <= ${Math.min(count, from + SEED_BATCH)}`;
      await this.db.write(({ query }) => sql.raw(statement).execute(query));
    }
  }
}
