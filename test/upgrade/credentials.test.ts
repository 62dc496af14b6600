import { sql } from 'kysely';
import { describe, expect, it } from 'vitest';
import { Database } from '../../src/db/database.js';
import { engineFor } from '../../src/db/open.js';
import { ENGINES } from '../helpers/databases.js';
import { P } from '../helpers/http.js';
import { lacksRelease } from './release.js';
import { startReleasedWorld } from './released-world.js';

describe.skipIf(lacksRelease())("the release's credentials", () => {
  it.each(ENGINES)('get quotas that they fit in, and stay rotated out, on %s', async (engine) => {
    const old = await startReleasedWorld(engine);
    const { id, key } = await old.api('POST', '/enrolment-keys', { name: 'fleet', labels: { pool: 'w' } });
    const enrolment = 'create=1&name=Z%C3%BCrich&label=zone=b&label=pool=other';
    await old.request('POST', `/ping/${key}/a?${enrolment}`, 'output', { 'content-type': 'text/plain' });
    const { token } = await old.api('POST', '/agents', { id: 'adopted', enrolmentKeyId: id });
    await old.api('POST', '/agents/adopted/tokens', {});
    const large = await old.api('POST', '/enrolment-keys', { name: 'large' });
    await old.ping(`${large.key}/large?create=1`);
    // One huge name stands in for a fleet that is beyond the default quota.
    const db = new Database(await engineFor(old.databaseUrl));
    await sql`update agent_details set name = ${'x'.repeat(16_999_995)} where name = 'large'`.execute(
      db.query,
    );
    await db.close();

    const world = await old.upgrade();
    expect(await world.list('/enrolment-keys')).toMatchObject([
      { maxAgents: 250_000, maxBytes: 34_000_000, used: { agents: 1, bytes: 17_000_000 } },
      { maxBytes: 32_000_000, fullAt: null, used: { agents: 1, bytes: 19 } },
    ]);
    await world.api('DELETE', '/agents/large');
    await world.api('DELETE', '/agents/a');
    await world.ping(`${key}/b?${enrolment}`);
    expect(await world.list('/enrolment-keys')).toMatchObject([
      { used: { agents: 0, bytes: 0 } },
      { used: { agents: 1, bytes: 19 } },
    ]);
    const { json } = await world.request('POST', `${P}/config`, { agents: [{ id: 'other', token }] });
    expect(json.detail).toContain('has been rotated out');
  });
});
