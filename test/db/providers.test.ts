import { chmodSync, chownSync, copyFileSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { sql } from 'kysely';
import { describe, expect, inject, it, onTestFinished, vi } from 'vitest';
import { serverSettings } from '../../src/cli/settings.js';
import { Database } from '../../src/db/database.js';
import { engineFor } from '../../src/db/open.js';
import { MINUTE } from '../../src/support/time.js';
import { emptyDatabase } from '../helpers/databases.js';
import { listen } from '../helpers/net/ports.js';
import { lacks } from '../helpers/programs/installed.js';
import { startPgBouncer } from '../helpers/programs/pgbouncer.js';
import { runSql, startPostgres, UNPRIVILEGED } from '../helpers/programs/postgres.js';
import { cli, installation } from '../helpers/programs/processes.js';
import { makeCertificate } from '../helpers/programs/services.js';
import { World } from '../helpers/world.js';

const LOGINS = `
  host all postgres all trust
  hostssl all secure all trust
  hostnossl all plain all trust
  host all either all trust
  host all stillhere all scram-sha-256`;

/** A server with a certificate from an authority of its own, and a role for each kind of login. */
async function startProvider() {
  const certificate = makeCertificate();
  const postgres = await startPostgres();
  onTestFinished(() => postgres.destroy());
  const data = `${postgres.folder}/data`;
  for (const [from, name] of [
    [certificate.cert, 'server.crt'],
    [certificate.key, 'server.key'],
  ]) {
    copyFileSync(from, `${data}/${name}`);
    chmodSync(`${data}/${name}`, 0o600);
    if (UNPRIVILEGED) chownSync(`${data}/${name}`, UNPRIVILEGED.uid, UNPRIVILEGED.gid);
  }
  writeFileSync(`${data}/pg_hba.conf`, LOGINS);
  await runSql(
    postgres.url,
    `create user secure; create user plain; create user either; create user stillhere password 'a#b?c'`,
  );
  await runSql(postgres.url, 'alter system set ssl = on');
  await postgres.stop();
  await postgres.start();
  return { ...postgres, authority: certificate.cert };
}

async function connectionTo(url: string) {
  let db: Database | undefined;
  try {
    db = new Database(await engineFor(url));
    const { rows } = await sql<{
      ssl: string;
    }>`select ssl from pg_stat_ssl where pid = pg_backend_pid()`.execute(db.query);
    return rows[0].ssl === 't' ? 'TLS' : 'plain';
  } catch (error) {
    return String(error);
  } finally {
    await db?.close();
  }
}

async function pagesOn(url: string) {
  const world = await new World(url, { ...serverSettings({}), port: 0 }).start();
  const hook = await world.webhook();
  await world.liveAgent('a');
  await world.run(2 * MINUTE);
  return hook.events;
}

describe.skipIf(lacks('initdb', 'openssl', 'pgbouncer'))(
  'as providers set PostgreSQL up, on postgres',
  () => {
    it('means by sslmode what libpq does', async () => {
      const { port, authority } = await startProvider();
      const other = makeCertificate().cert;
      vi.stubEnv('SSL_CERT_FILE', authority);
      onTestFinished(() => void vi.unstubAllEnvs());
      const cases = [
        ['either@localhost', '', /^TLS$/],
        ['either@localhost', 'sslmode=disable', /^plain$/],
        ['either@localhost', 'sslmode=allow', /^plain$/],
        ['secure@localhost', 'sslmode=allow', /^TLS$/],
        ['either@localhost', 'sslmode=prefer', /^TLS$/],
        ['plain@localhost', 'sslmode=prefer', /^plain$/],
        ['either@127.0.0.1', 'sslmode=require', /^TLS$/],
        ['plain@localhost', 'sslmode=require', /no pg_hba.conf entry/],
        ['either@localhost', `sslmode=require&sslrootcert=${other}`, /sslrootcert=<file>/],
        ['either@127.0.0.1', `sslmode=verify-ca&sslrootcert=${authority}`, /^TLS$/],
        ['either@localhost', `sslmode=verify-full&sslrootcert=${authority}`, /^TLS$/],
        [
          'either@127.0.0.1',
          `sslmode=verify-full&sslrootcert=${authority}`,
          /host name that is on its certificate/,
        ],
        ['either@localhost', 'sslmode=verify-full', /sslrootcert=<file>/],
        ['either@localhost', 'sslrootcert=system', /^TLS$/],
        ['either@127.0.0.1', 'sslrootcert=system', /host name that is on its certificate/],
        ['plain@localhost', 'sslmode=disable&sslmode=require', /no pg_hba.conf entry/],
        ['plain@localhost', 'ssl=require', /sslrootcert=<file>/],
        ['plain@localhost', 'sslmode=prefer&sslrootcert=system', /only with sslmode=verify-full/],
        ['either@localhost', 'sslrootcert=/no/such/file', /sslrootcert: cannot read/],
        ['stillhere:a%23b%3Fc@localhost', 'sslmode=require&channel_binding=require', /^TLS$/],
      ] as const;
      for (const [login, query, outcome] of cases)
        expect([login, query, await connectionTo(`postgres://${login}:${port}/postgres?${query}`)]).toEqual([
          login,
          query,
          expect.stringMatching(outcome),
        ]);
      expect(await connectionTo(`${inject('postgresUrl')}?sslmode=require`)).toContain('use sslmode=prefer');
    });

    it('says what a role lacks, and then pages from its own schema', async () => {
      const { port, url } = await startProvider();
      const start = async (login: string) =>
        cli(
          await installation('sqlite', {
            STILLHERE_DATABASE_URL: `postgres://${login}@localhost:${port}/postgres`,
          }),
          'serve',
        );
      // The server would keep a connection that is not closed for longer than this test may take.
      expect(await start('stillhere')).toMatchObject({
        code: 1,
        stderr: expect.stringContaining('wants a password'),
      });
      expect((await start('stillhere:a%23b%3Fc')).stderr).toContain('CREATE SCHEMA AUTHORIZATION');

      await runSql(url, 'create schema authorization stillhere');
      expect(await pagesOn(`postgres://stillhere:a%23b%3Fc@localhost:${port}/postgres`)).toEqual([
        'agent.offline a',
      ]);
      expect(await runSql(url, 'select distinct schemaname from pg_stat_user_tables')).toEqual([
        { schemaname: 'stillhere' },
      ]);
    });

    it("takes a schema from the role's search path through PgBouncer, which refuses one in the URL", async () => {
      const url = new URL(await emptyDatabase('postgres'));
      await runSql(
        url.href,
        `create schema ops; alter role postgres in database ${url.pathname.slice(1)} set search_path = ops`,
      );
      const bouncer = await startPgBouncer(Number(url.port));
      onTestFinished(() => bouncer.close().then(() => {}));
      const bounced = url.href.replace(url.port, String(bouncer.port));
      expect(await connectionTo(`${bounced}?options=-csearch_path%3Dops`)).toContain('Use ALTER ROLE');
      expect(await pagesOn(bounced)).toEqual(['agent.offline a']);
      expect(await runSql(url.href, 'select distinct schemaname from pg_stat_user_tables')).toEqual([
        { schemaname: 'ops' },
      ]);
    });

    it('tells a refused statement from a lost connection in another language', async () => {
      const url = new URL(await emptyDatabase('postgres'));
      // A German server needs a locale that few machines have, so this puts a word of the same length on the wire.
      const translator = createServer((client) => {
        const server = connect(Number(url.port), '127.0.0.1');
        client.on('error', () => {}).pipe(server);
        server.on('data', (bytes) =>
          client.write(bytes.toString('latin1').replace('SERROR\0', 'SFEHLR\0'), 'latin1'),
        );
        server.on('close', () => client.destroy());
      });
      const db = new Database(await engineFor(url.href.replace(url.port, String(await listen(translator)))));
      onTestFinished(() => db.close().then(() => void translator.close()));
      let attempts = 0;
      await db.write(async ({ query }) => {
        if (++attempts === 1) await sql`do $$ begin raise deadlock_detected; end $$`.execute(query);
      });
      const failure = await sql`select 1 / 0`.execute(db.query).catch((error) => error);
      expect([attempts, failure.severity, db.engine.isOutage(failure)]).toEqual([2, 'FEHLR', false]);
    });
  },
);
