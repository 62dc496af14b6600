import { sql } from 'kysely';
import { describe, expect, it } from 'vitest';
import { verifyAudit } from '../../src/audit/verify.js';
import { Keyring } from '../../src/support/keyring.js';
import { DAY, SECOND } from '../../src/support/time.js';
import { ENGINES, type EngineName } from '../helpers/databases.js';
import { SECRET, startWorld, World } from '../helpers/world.js';

/** Rows 1 and 2 are the server's start, and 3 to 6 add an agent each. */
async function worldWithSixRows(engine: EngineName) {
  const world = await startWorld(engine);
  for (const id of ['a', 'b', 'c', 'd']) await world.api('POST', '/agents', { id });
  return world;
}

async function tamper(world: World, statements: string) {
  for (const statement of statements.split(';')) await sql.raw(statement).execute(world.db.query);
}

function verify(world: World, checkpoint?: string) {
  return verifyAudit(world.db, world.keyring, { checkpoint });
}

const copyOfRow3 = (seq: number) =>
  `insert into stillhere_audit select ${seq}, at, project, actor, action, target, details, "keyId", mac from stillhere_audit where seq = 3`;

const TAMPERING: [string, string, number][] = [
  ['an edited actor', `update stillhere_audit set actor = 'nobody' where seq = 4`, 4],
  ['an edited time', 'update stillhere_audit set at = at + 1 where seq = 4', 4],
  ['edited details', `update stillhere_audit set details = '{"x":1}' where seq = 6`, 6],
  ['an edited key', `update stillhere_audit set "keyId" = 'other' where seq = 2`, 2],
  ['a deleted first row', 'delete from stillhere_audit where seq = 1', 1],
  ['a deleted middle row', 'delete from stillhere_audit where seq = 4', 4],
  ['deleted newest rows', 'delete from stillhere_audit where seq >= 5', 5],
  [
    'deleted newest rows and a head moved to match',
    'delete from stillhere_audit where seq >= 5; update stillhere_audit_head set seq = 4, mac = (select mac from stillhere_audit where seq = 4)',
    5,
  ],
  ['an edited head key', `update stillhere_audit_head set "keyId" = 'x'`, 7],
  [
    'a log erased and called pruned',
    'delete from stillhere_audit; update stillhere_audit_head set "prunedSeq" = seq, "prunedMac" = mac',
    7,
  ],
  ['a deleted head', 'delete from stillhere_audit_head', 1],
  ['a row inserted at the end', copyOfRow3(7), 7],
  ['a row inserted at the start', copyOfRow3(0), 0],
  [
    'two rows swapped',
    'update stillhere_audit set seq = 99 where seq = 3; update stillhere_audit set seq = 3 where seq = 4; update stillhere_audit set seq = 4 where seq = 99',
    3,
  ],
  [
    'a forged pruning',
    'update stillhere_audit_head set "prunedSeq" = 3, "prunedMac" = (select mac from stillhere_audit where seq = 3); delete from stillhere_audit where seq <= 3',
    7,
  ],
];

describe.each(ENGINES)('the audit log on %s', (engine) => {
  it('records an outage with every field', async () => {
    const world = await startWorld(engine);
    await world.liveAgent('a', { name: 'Worker A', adapters: ['celery'], graceSeconds: 5 });
    await world.run(40_001);
    const [episode] = await world.list('/episodes');
    const [row] = await world.list('/audit?action=agent.offline_detected');
    expect(row).toMatchObject({ actor: 'system', target: 'a', at: '2030-01-01T00:00:40.001Z' });
    expect(row.details).toEqual({
      episodeId: episode.id,
      name: 'Worker A',
      adapters: ['celery'],
      lastSeen: '2030-01-01T00:00:00.001Z',
      silentSeconds: 40,
      gapSeconds: null,
      timeoutSeconds: 30,
      graceSeconds: 5,
      reason: 'silence',
      heldBy: null,
    });
  });

  it('records who made each change', async () => {
    const world = await startWorld(engine);
    const { channelId, subscriptionId } = await world.webhook();
    await world.api('POST', '/agents', { id: 'a' });
    await world.api('PATCH', '/agents/a', { name: 'A' });
    const token = await world.api('POST', '/agents/a/tokens');
    await world.api('DELETE', `/agents/a/tokens/${token.id}`);
    await world.api('DELETE', '/agents/a');
    const key = await world.api('POST', '/enrolment-keys', { name: 'k' });
    await world.ping(`${key.key}/b?create=1`);
    await world.api('DELETE', `/enrolment-keys/${key.id}`);
    await world.api('PATCH', `/channels/${channelId}`, { name: 'renamed' });
    await world.api('DELETE', `/subscriptions/${subscriptionId}`);
    await world.api('DELETE', `/channels/${channelId}`);
    expect((await world.list('/audit')).map((row) => `${row.actor} ${row.action}`).toReversed()).toEqual([
      'admin-token channel.created',
      'admin-token subscription.created',
      'admin-token agent.created',
      'admin-token agent.updated',
      'admin-token agent.token_rotated',
      'admin-token agent.token_revoked',
      'admin-token agent.deleted',
      'admin-token enrolment_key.created',
      `enrolment-key:${key.id} agent.enrolled`,
      'admin-token enrolment_key.revoked',
      'admin-token channel.updated',
      'admin-token subscription.deleted',
      'admin-token channel.deleted',
    ]);
  });

  it.each(TAMPERING)(
    'catches %s, still pages, and never signs over it',
    async (_name, statements, firstBadRow) => {
      const world = await worldWithSixRows(engine);
      expect(await verify(world)).toMatchObject({ ok: true, rows: 6 });
      await tamper(world, statements);
      expect(await verify(world)).toMatchObject({ ok: false, firstBadRow });

      await world.restart();
      await world.liveAgent('e');
      await world.run(91 * SECOND);
      expect(await world.list('/episodes')).toHaveLength(1);
      await world.pass(400 * DAY);
      await world.replica.prune();
      expect(await verify(world)).toMatchObject({ ok: false });
    },
  );

  it('catches a whole log rolled back, given a checkpoint', async () => {
    const world = await worldWithSixRows(engine);
    const oldHead = await world.db.query
      .selectFrom('stillhere_audit_head')
      .selectAll()
      .executeTakeFirstOrThrow();
    await world.api('DELETE', '/agents/a');
    const before = await verify(world);
    const checkpoint = before.ok ? before.checkpoint : '';
    expect(await verify(world, `\uFEFF${checkpoint}\r\n`)).toMatchObject({ ok: true });

    await tamper(world, 'delete from stillhere_audit where seq = 7');
    await world.db.query.updateTable('stillhere_audit_head').set(oldHead).execute();
    expect(await verify(world)).toMatchObject({ ok: true });
    expect(await verify(world, checkpoint)).toMatchObject({ ok: false, firstBadRow: 7 });
    await world.api('DELETE', '/agents/b');
    expect(await verify(world, checkpoint)).toMatchObject({ ok: false, firstBadRow: 7 });
  });

  it('verifies after pruning, and still catches the loss of its oldest row', async () => {
    const world = await worldWithSixRows(engine);
    await world.liveFleet('w', 1200, { timeoutSeconds: (400 * DAY) / SECOND });
    await world.pass(366 * DAY);
    await world.api('DELETE', '/agents/a');
    while (await world.replica.prune());
    expect(await verify(world)).toMatchObject({ ok: true, rows: 2, prunedRows: 1207 });
    await tamper(world, 'delete from stillhere_audit where seq = 1208');
    expect(await verify(world)).toMatchObject({ ok: false, firstBadRow: 1208 });
  });

  it('pages, and still verifies, when a replica with a newer secret starts beside this one', async () => {
    const world = await worldWithSixRows(engine);
    const newer = new World(world.databaseUrl, world.settings, world.clock);
    newer.keyring = new Keyring('another-secret-entirely', [SECRET]);
    await newer.start();
    await world.liveAgent('e');
    await world.run(91 * SECOND);
    expect(await world.list('/episodes')).toHaveLength(1);
    await newer.api('DELETE', '/agents/a');
    expect(await verify(newer)).toMatchObject({ ok: true });
  });

  it('rotates its key, and refuses an unknown secret', async () => {
    const world = await worldWithSixRows(engine);
    const hook = await world.webhook();
    world.keyring = new Keyring('another-secret-entirely');
    await expect(world.restart()).rejects.toThrow(/STILLHERE_SECRET is not the secret/);

    world.keyring = new Keyring('another-secret-entirely', [SECRET]);
    await world.start();
    expect(await verify(world)).toMatchObject({ ok: true, rows: 9 });
    expect((await world.request('GET', '/api/v1/audit')).json.items[0]).toMatchObject({
      action: 'audit.key_rotated',
    });

    world.keyring = new Keyring('another-secret-entirely');
    await world.restart();
    expect(await world.api('POST', `/channels/${hook.channelId}/test`)).toMatchObject({ ok: true });
    expect(await verify(world)).toMatchObject({
      ok: false,
      firstBadRow: 1,
      reason: expect.stringMatching(/no configured secret/),
    });
  });
});
