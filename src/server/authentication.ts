import type { IncomingMessage } from 'node:http';
import type { FastifyInstance, FastifyRequest } from 'fastify';
import { type AdminToken, adminAuthenticator, type Principal } from '../access/principal.js';
import type { Database } from '../db/database.js';
import { findProject } from '../directory/projects.js';
import { notFound, Refusal } from '../support/errors.js';

const principals = new WeakMap<FastifyRequest, Principal>();

export function bearerTokenOf({ headers }: IncomingMessage): string | undefined {
  return /^Bearer +(\S+)$/i.exec(headers.authorization ?? '')?.[1];
}

export function principalOf(request: FastifyRequest): Principal {
  const principal = principals.get(request);
  if (principal) return principal;
  throw new Refusal('unauthenticated', 'Send a valid token in the header "Authorization: Bearer <token>".');
}

function projectOf({ params }: FastifyRequest): string | undefined {
  return typeof params === 'object' && params !== null && 'project' in params
    ? String(params.project)
    : undefined;
}

/** Guards every route of the scope, so that a new one cannot be left open by mistake. */
export function requireAuthentication(scope: FastifyInstance, db: Database, adminTokens: AdminToken[]): void {
  const authenticate = adminAuthenticator(adminTokens);
  scope.addHook('onRequest', async (request, reply) => {
    reply.header('cache-control', 'no-store');
    const principal = authenticate(bearerTokenOf(request.raw) ?? '');
    if (principal) principals.set(request, principal);
    principalOf(request);
  });
  scope.addHook('preHandler', async (request) => {
    const project = projectOf(request);
    if (project !== undefined && !(await findProject(db, project))) throw notFound('project', project);
  });
}
