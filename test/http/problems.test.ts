import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { problemFor } from '../../src/http/problems.js';
import { Refusal } from '../../src/support/errors.js';
import { ADMIN_TOKEN, bearer, P } from '../helpers/http.js';
import { startWorld } from '../helpers/world.js';

const PREFIX = 'urn:stillhere:problem:';

it('gives each kind of problem the type and the status that the manual lists', async () => {
  const world = await startWorld('sqlite');
  await world.api('POST', '/agents', { id: 'a' });
  const viewer = await world.api('POST', '/api-keys', { name: 'viewer', role: 'viewer' });
  const asText = { ...bearer(ADMIN_TOKEN), 'content-type': 'text/plain' };
  const answers = [
    await world.request('POST', `${P}/agents`, {}),
    await world.request('POST', `${P}/agents`, 'text', asText),
    await world.request('GET', `${P}/agents`, undefined, {}),
    await world.request('POST', `${P}/agents`, { id: 'b' }, bearer(viewer.key)),
    await world.request('GET', `${P}/agents/b`),
    await world.request('GET', '/no/such/route'),
    await world.ping('sha_unknown'),
    await world.ping('she_unknown?id=a'),
    await world.request('POST', `${P}/agents`, { id: 'a' }),
    await world.request('POST', `${P}/agents`, { id: 'x'.repeat(1_048_576) }),
  ].map(({ json }) => json);
  const errors = [new Refusal('too_many', ''), new Error('A bug'), new Refusal('unavailable', '')];
  const problems = [...answers, ...errors.map((error) => problemFor(error, world.db.engine))];

  expect(problems.map(({ status, type }) => [status, type])).toEqual(
    [
      [400, 'invalid'],
      [415, 'invalid'],
      [401, 'unauthenticated'],
      [403, 'forbidden'],
      [404, 'not_found'],
      [404, 'not_found'],
      [404, 'unknown_credential'],
      [404, 'unknown_credential'],
      [409, 'conflict'],
      [413, 'too_large'],
      [429, 'too_many'],
      [500, 'internal'],
      [503, 'unavailable'],
    ].map(([status, name]) => [status, PREFIX + name]),
  );
  const manual = readFileSync('docs/api.md', 'utf8');
  for (const { type, status } of problems)
    expect(manual).toMatch(new RegExp(`\\| \`${type.slice(PREFIX.length)}\` \\|[\\d, ]* ${status}`));
});

it('keeps the words by which version 0.1.0 of the SDK recognises an unknown credential', async () => {
  const world = await startWorld('sqlite');
  expect((await world.ping('sha_unknown')).json.detail).toBe('Unknown token.');
  expect((await world.ping('she_unknown?id=a')).json.detail).toMatch(/^Unknown key or agent\./);
});
