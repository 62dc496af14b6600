import { expect, it } from 'vitest';
import { member } from '../helpers/accounts.js';
import { ADMIN_TOKEN, bearer, P } from '../helpers/http.js';
import { startWorld } from '../helpers/world.js';

const PINGS = ['/ping/{token}', '/ping/{key}/{id}', '/ping/{key}/{id}/{signal}', '/api/push/{token}']
  .flatMap((path) =>
    ['GET', 'HEAD', 'POST', 'PUT', 'PATCH', 'DELETE', 'OPTIONS'].map((method) => `${method} ${path}`),
  )
  .join();

/** The least that each route needs. P stands for a project's part of the API. */
const NEEDS = {
  nothing: `
    GET /api/v1/openapi.json, GET /healthz, GET /readyz, POST /api/v1/session,
    POST /api/v1/links/inspect, POST /api/v1/links/redeem,
    ${PINGS}`,
  known: `
    GET /api/v1/session, PUT /api/v1/session/password, GET /api/v1/system, POST /api/v1/audit/verify,
    DELETE /api/v1/session`,
  viewer: `
    GET P/agents, GET P/agents/{id}, GET P/agents/{id}/timeline, GET P/agents/{id}/explanation,
    GET P/summary, GET P/fleet, GET P/labels, GET P/members, GET P/audit, GET P/audit.csv,
    GET P/channels, GET P/channels/{id}, GET P/subscriptions, GET P/deliveries, GET P/deliveries/{id}/attempts,
    GET P/episodes, GET P/episodes/{id}, GET P/notifications, POST P/notifications/read,
    GET P/incidents, GET P/incidents/{id}, GET P/incidents/{id}/episodes, GET P/incidents/{id}/messages,
    GET P/rules, GET P/rules/{id}/firings, GET P/automation,
    GET P/pools, GET P/silences, GET P/silences/preview`,
  operator: `
    POST P/incidents/{id}/acknowledge, POST P/episodes/{id}/acknowledge,
    POST P/silences, DELETE P/silences/{id}, GET P/agents/{id}/events`,
  admin: `
    POST P/agents, PATCH P/agents/{id}, DELETE P/agents/{id},
    GET P/agents/{id}/tokens, POST P/agents/{id}/tokens, DELETE P/agents/{id}/tokens/{tokenId},
    GET P/enrolment-keys, POST P/enrolment-keys, PATCH P/enrolment-keys/{id}, DELETE P/enrolment-keys/{id},
    POST P/channels, PATCH P/channels/{id}, DELETE P/channels/{id}, POST P/channels/{id}/test,
    POST P/pools, PATCH P/pools/{id}, DELETE P/pools/{id},
    POST P/subscriptions, DELETE P/subscriptions/{id}, GET P/config, POST P/config,
    POST P/rules, PATCH P/rules/{id}, DELETE P/rules/{id}, POST P/rules/{id}/reset, PUT P/automation,
    PUT P/members/{id}, DELETE P/members/{id}, GET P/invitations, POST P/invitations, DELETE P/invitations/{id},
    GET P/api-keys, POST P/api-keys, DELETE P/api-keys/{id}`,
  instance: `
    GET /metrics, GET /api/v1/audit, GET /api/v1/projects, POST /api/v1/projects,
    GET /api/v1/users, PATCH /api/v1/users/{id}, DELETE /api/v1/users/{id}, POST /api/v1/users/{id}/password-reset`,
};

const LEVELS = Object.keys(NEEDS);
const ROUTES = Object.values(NEEDS).flatMap((routes, level) =>
  routes.split(',').map((route) => ({ route: route.trim(), level })),
);

it('lets each credential call exactly the routes that it should, and knows every route', async () => {
  const world = await startWorld('sqlite', { metricsToken: 'the-token-for-prometheus' });
  const { paths } = (await world.request('GET', '/api/v1/openapi.json')).json;
  const documented = Object.keys(paths).flatMap((path) =>
    Object.keys(paths[path]).map(
      (method) => `${method.toUpperCase()} ${path.replace('/api/v1/projects/{project}', 'P')}`,
    ),
  );
  expect(documented.toSorted()).toEqual(ROUTES.map(({ route }) => route).toSorted());

  await world.request('POST', '/api/v1/projects', { id: 'other' });
  const keyOf = async (project: string, role: string) =>
    bearer((await world.request('POST', `${project}/api-keys`, { name: role, role })).json.key);
  const callers: [string, string, Record<string, string>][] = [
    ['nobody', 'nothing', {}],
    ['an agent', 'nothing', bearer(await world.liveAgent('a'))],
    ['an enrolment key', 'nothing', bearer((await world.api('POST', '/enrolment-keys', { name: 'k' })).key)],
    ['a scraper', 'nothing', bearer('the-token-for-prometheus')],
    ["another project's key", 'known', await keyOf('/api/v1/projects/other', 'admin')],
    ['the admin token', 'instance', bearer(ADMIN_TOKEN)],
  ];
  for (const role of ['viewer', 'operator', 'admin']) {
    callers.push(
      [`${role} key`, role, await keyOf(P, role)],
      [role, role, (await member(world, role)).headers],
    );
  }

  const wrong: string[] = [];
  const logOutLast = ROUTES.toSorted(
    (a, b) => Number(a.route === 'DELETE /api/v1/session') - Number(b.route === 'DELETE /api/v1/session'),
  );
  for (const { route, level } of logOutLast) {
    const [method, template] = route.split(' ');
    const path = template.replace(/^P/, P).replaceAll(/\{\w+\}/g, 'none');
    for (const [name, has, headers] of callers) {
      const { status } = await world.request(method, path, undefined, headers);
      const allowed = LEVELS.indexOf(has) >= level || (name === 'a scraper' && route === 'GET /metrics');
      const right = allowed ? ![401, 403, 500].includes(status) : status === (has === 'nothing' ? 401 : 403);
      if (!right) wrong.push(`${name}: ${route} gave ${status}`);
    }
  }
  expect(wrong).toEqual([]);
});

it("finds nothing of one project's under another's path", async () => {
  const world = await startWorld('sqlite');
  const hook = await world.webhook();
  const idOf = async (path: string, body?: object) =>
    (body ? await world.api('POST', path, body) : (await world.list(path))[0]).id;
  await world.liveAgent('a');
  const ids = {
    agents: 'a',
    channels: hook.channelId,
    subscriptions: hook.subscriptionId,
    members: (await member(world, 'viewer')).id,
    rules: await idOf('/rules', { name: 'r', trigger: 'worker.offline', actions: [{ type: 'notify' }] }),
    pools: await idOf('/pools', { name: 'p', selector: { no: 'match' }, minCount: 1 }),
    silences: await idOf('/silences', { selector: { no: 'match' }, reason: 'x', durationSeconds: 3600 }),
    invitations: await idOf('/invitations', { role: 'viewer' }),
    'api-keys': await idOf('/api-keys', { name: 'k', role: 'viewer' }),
    'enrolment-keys': await idOf('/enrolment-keys', { name: 'k' }),
  };
  await world.run(91_000);
  for (const list of ['episodes', 'incidents', 'deliveries']) ids[list] = await idOf(`/${list}`);
  const other = '/api/v1/projects/other';
  await world.request('POST', '/api/v1/projects', { id: 'other' });
  const { headers } = await member(world, 'admin', other);

  const found: string[] = [];
  for (const { route } of ROUTES.filter((each) => /P\/.*\{id\}/.test(each.route))) {
    const [method, template] = route.split(' ');
    const path = template.replace(/\/([\w-]+)\/\{id\}/, (_all, list) => `/${list}/${ids[list]}`);
    const body = path.includes('members') && method === 'PUT' ? { role: 'admin' } : undefined;
    const across = await world.request(method, path.replace(/^P/, other), body, headers);
    const direct = await world.request(method, path.replace(/^P/, P), body, headers);
    if (direct.status !== 403 || (across.status !== 404 && across.json?.items?.length !== 0))
      found.push(route);
  }
  expect(found).toEqual([]);
});
