import { describe, expect, it, vi } from 'vitest';
import { DAY } from '../../src/support/time.js';
import { ENGINES } from '../helpers/databases.js';
import { P } from '../helpers/http.js';
import { startWorld, type World } from '../helpers/world.js';

const TOKEN = 'the-token-in-the-file';
const FILE = { agents: [{ id: 'a', token: TOKEN }] };

function apply(world: World, file: object, query = '') {
  return world.request('POST', `${P}/config?${query}`, file);
}

async function revoke(world: World) {
  const [{ id }] = await world.list('/agents/a/tokens');
  await world.api('DELETE', `/agents/a/tokens/${id}`);
}

const ENDINGS: [string, string, (world: World) => Promise<unknown>][] = [
  ['revoked', 'was revoked', revoke],
  [
    'revoked, and its agent pruned',
    'was revoked',
    (world) => revoke(world).then(() => apply(world, { agents: [] }, 'prune=true')),
  ],
  [
    'rotated out twice over',
    'has been rotated out',
    async (world) => {
      await world.api('POST', '/agents/a/tokens', { overlapSeconds: 0 });
      await world.api('POST', '/agents/a/tokens', { overlapSeconds: 0 });
    },
  ],
  [
    'removed with its agent, which was added again',
    'was revoked when its agent was removed',
    (world) => world.api('DELETE', '/agents/a').then(() => world.api('POST', '/agents', { id: 'a' })),
  ],
];

describe.each(ENGINES)("a file's token on %s", (engine) => {
  it.each(ENDINGS)('does not come back once %s', async (_name, reason, end) => {
    const world = await startWorld(engine);
    await apply(world, FILE);
    await end(world);
    for (const query of ['dryRun=true', '']) {
      const { status, json } = await apply(world, FILE, query);
      expect([status, json.detail]).toEqual([400, expect.stringContaining(`agents[0].token: ${reason};`)]);
      expect(json.detail).not.toContain(TOKEN);
    }
    expect((await world.ping(TOKEN)).status).toBe(404);
    expect((await apply(world, { agents: [{ id: 'a', token: 'another-good-token' }] })).status).toBe(200);
  });

  it('lasts through its overlap, which a rename does not lengthen', async () => {
    const world = await startWorld(engine);
    await apply(world, FILE);
    await world.api('POST', '/agents/a/tokens', {});
    expect((await apply(world, FILE)).json.changes).toEqual([]);
    expect((await apply(world, { agents: [{ id: 'b', token: TOKEN }] }, 'prune=true')).status).toBe(400);
    await world.pass(DAY);
    expect((await apply(world, FILE)).json.detail).toContain('has been rotated out');
  });

  it('stays revoked if that happens between the plan and its writes', async () => {
    const world = await startWorld(engine);
    await apply(world, FILE);
    const { audit } = world.replica;
    vi.spyOn(audit, 'commit').mockImplementationOnce((...args) =>
      revoke(world).then(() => audit.commit(...args)),
    );
    const renamed = await apply(world, { agents: [{ id: 'b', token: TOKEN }] }, 'prune=true');
    expect([renamed.json.detail, (await world.ping(TOKEN)).status]).toEqual([
      expect.stringContaining('was revoked'),
      404,
    ]);
  });

  it('comes back after a prune or a goodbye, or when an admin adds it by hand', async () => {
    const world = await startWorld(engine);
    const file = { agents: [{ id: 'a', token: TOKEN, ephemeral: true }] };
    await apply(world, file);
    await apply(world, { agents: [] }, 'prune=true');
    await apply(world, file);
    expect((await world.ping(`${TOKEN}/goodbye`)).status).toBe(200);
    expect((await apply(world, file)).json.changes).toMatchObject([{ action: 'create' }]);

    await world.api('DELETE', '/agents/a');
    await world.api('POST', '/agents', { id: 'a', token: TOKEN });
    expect((await apply(world, { agents: [{ id: 'b', token: TOKEN }] }, 'prune=true')).status).toBe(200);
    expect((await world.ping(TOKEN)).status).toBe(200);
  });
});
