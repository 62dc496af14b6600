import { PASSWORD, redeem, sessionOf } from '../helpers/accounts.js';
import { P } from '../helpers/http.js';
import type { World } from '../helpers/world.js';

export const LAB = '/api/v1/projects/lab';

/** Makes the second project, and users, sessions, links and keys both live and spent. */
export async function addPeople(world: World) {
  const post = async (path: string, body?: object) => (await world.request('POST', path, body)).json;
  const join = async (username: string, project: string, role: string) => {
    const invitation = await post(`${project}/invitations`, { role });
    const reply = await redeem(world, invitation.url, { username, password: PASSWORD });
    return { id: reply.json.user.id, headers: sessionOf(reply), invitation };
  };
  await post('/api/v1/projects', { id: 'lab', name: 'The lab in Zürich' });
  const [ada, olga, vic] = await Promise.all([
    join('ada', P, 'admin'),
    join('olga', P, 'operator'),
    join('vic', LAB, 'viewer'),
  ]);
  await world.request('PATCH', `/api/v1/users/${ada.id}`, { instanceAdmin: true });
  await redeem(world, (await post(`${LAB}/invitations`, { role: 'viewer' })).url, {}, olga.headers);

  const keys = {
    viewer: await post(`${P}/api-keys`, { name: 'wall', role: 'viewer', expiresAt: '2030-01-02T00:00:00Z' }),
    admin: await post(`${LAB}/api-keys`, { name: 'deploys', role: 'admin' }),
    revoked: await post(`${P}/api-keys`, { name: 'leaked', role: 'admin' }),
  };
  await world.api('DELETE', `/api-keys/${keys.revoked.id}`);
  return {
    users: { ada, olga, vic },
    keys,
    invitation: await post(`${P}/invitations`, { role: 'viewer' }),
    reset: await post(`/api/v1/users/${vic.id}/password-reset`),
  };
}
