import type { IncomingMessage } from 'node:http';
import { parseCookie, stringifySetCookie } from 'cookie';
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { findApiKey } from '../access/api-keys.js';
import { type AdminToken, isAtLeast, type Principal, type Role, roleIn } from '../access/principal.js';
import { hashSecret } from '../access/secrets.js';
import { findSession, SESSION_MS } from '../access/sessions.js';
import { findProject } from '../agents/projects.js';
import type { Database } from '../db/database.js';
import { notFound, Refusal } from '../support/errors.js';
import { toSeconds } from '../support/time.js';

/** Who may call a route: anyone, anyone known, a member of any project, a role in its project, a metrics scraper or an instance admin. */
type Access = 'public' | 'known' | 'member' | Role | 'metrics' | 'instance';

declare module 'fastify' {
  interface FastifyContextConfig {
    access?: Access;
  }
}

export interface Tokens {
  adminTokens: AdminToken[];
  metricsToken?: string;
}

const COOKIE = 'stillhere_session';
const principals = new WeakMap<FastifyRequest, Principal>();

export function bearerTokenOf({ headers }: IncomingMessage): string | undefined {
  return /^Bearer +(\S+)$/i.exec(headers.authorization ?? '')?.[1];
}

export function sessionTokenOf({ headers }: FastifyRequest): string | undefined {
  return parseCookie(headers.cookie ?? '')[COOKIE];
}

/** An empty token clears the cookie. */
export function setSessionCookie(reply: FastifyReply, publicUrl: string, token: string): void {
  const { protocol, pathname } = new URL(publicUrl);
  const secure = protocol === 'https:' || reply.request.protocol === 'https';
  const maxAge = token ? toSeconds(SESSION_MS) : 0;
  // Lax, not Strict, so that a link in a page opens the dashboard already logged in.
  reply.header(
    'set-cookie',
    stringifySetCookie({
      name: COOKIE,
      value: token,
      httpOnly: true,
      sameSite: 'lax',
      path: pathname,
      secure,
      maxAge,
    }),
  );
}

export function optionalPrincipalOf(request: FastifyRequest): Principal | undefined {
  return principals.get(request);
}

export function principalOf(request: FastifyRequest): Principal {
  const principal = principals.get(request);
  if (principal) return principal;
  throw new Refusal(
    'unauthenticated',
    'Log in, or send a valid token in the header "Authorization: Bearer <token>".',
  );
}

function projectOf({ params }: FastifyRequest): string | undefined {
  return typeof params === 'object' && params !== null && 'project' in params
    ? String(params.project)
    : undefined;
}

function isRead({ method }: FastifyRequest): boolean {
  return method === 'GET' || method === 'HEAD';
}

/** A route that says nothing gets the strictest access that fits it. */
function accessOf(request: FastifyRequest): Access {
  if (request.routeOptions.config.access) return request.routeOptions.config.access;
  if (projectOf(request) === undefined) return 'instance';
  return isRead(request) ? 'viewer' : 'admin';
}

function authorize(request: FastifyRequest, access: Exclude<Access, 'public'>): void {
  const principal = principalOf(request);
  if (access === 'known' || principal.instanceAdmin) return;
  if (access === 'member') {
    if (principal.roles.size > 0) return;
    throw new Refusal('forbidden', 'This needs a role in some project.');
  }
  if (access === 'instance' || access === 'metrics')
    throw new Refusal('forbidden', 'This needs an instance admin.');
  if (!isAtLeast(roleIn(principal, projectOf(request) ?? ''), access)) {
    throw new Refusal('forbidden', `This needs the role ${access} in the project.`);
  }
}

/** Guards every route of the scope, so that a new one cannot be left open by mistake. */
export function requireAuthentication(
  scope: FastifyInstance,
  db: Database,
  { adminTokens, metricsToken }: Tokens,
): void {
  // Comparing hashes leaks nothing through timing.
  const admins = new Map(
    adminTokens.map(({ actor, token }): [string, Principal] => [
      hashSecret(token),
      { actor, instanceAdmin: true, roles: new Map() },
    ]),
  );
  const metricsHash = metricsToken && hashSecret(metricsToken);

  async function identify(request: FastifyRequest): Promise<Principal | undefined> {
    const token = bearerTokenOf(request.raw);
    if (token) return admins.get(hashSecret(token)) ?? findApiKey(db, token);
    const session = sessionTokenOf(request);
    const principal = session ? await findSession(db, session) : undefined;
    // Another site can make a browser send the cookie, but not this header.
    if (principal && !isRead(request) && request.headers['x-stillhere-csrf'] !== '1') {
      throw new Refusal(
        'forbidden',
        'A change made with a session cookie needs the header "X-Stillhere-CSRF: 1".',
      );
    }
    return principal;
  }

  scope.addHook('onRequest', async (request, reply) => {
    reply.headers({ 'cache-control': 'no-store', 'x-content-type-options': 'nosniff' });
    const access = accessOf(request);
    if (access === 'metrics' && hashSecret(bearerTokenOf(request.raw) ?? '') === metricsHash) return;
    const principal = await identify(request);
    if (principal) principals.set(request, principal);
    if (access !== 'public') authorize(request, access);
  });
  scope.addHook('preHandler', async (request) => {
    const project = projectOf(request);
    if (project !== undefined && !(await findProject(db, project))) throw notFound('project', project);
  });
}
