import { issueLink } from '../../src/access/one-time-links.js';
import { P } from './http.js';
import type { World } from './world.js';

export const PASSWORD = 'correct horse battery';

/** The headers that a browser would send after this reply. */
export function sessionOf(reply: { headers: Record<string, unknown> }) {
  return { cookie: String(reply.headers['set-cookie']).split(';')[0], 'x-stillhere-csrf': '1' };
}

export function redeem(world: World, url: string, fields = {}, headers = {}) {
  return world.request('POST', '/api/v1/links/redeem', { token: url.split('#')[1], ...fields }, headers);
}

export async function setupLink(world: World) {
  return (
    await world.db.write((tx) =>
      issueLink(tx, world.server.publicUrl, { kind: 'setup', createdBy: 'system' }),
    )
  ).url;
}

/** Invites a user whose name is their role. */
export async function member(world: World, role: string, project = P) {
  const { url } = (await world.request('POST', `${project}/invitations`, { role })).json;
  const reply = await redeem(world, url, { username: role, password: PASSWORD });
  return { id: reply.json.user.id, headers: sessionOf(reply) };
}
