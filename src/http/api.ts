import type {
  FastifyBaseLogger,
  FastifyInstance,
  FastifyRequest,
  RawReplyDefaultExpression,
  RawRequestDefaultExpression,
  RawServerDefault,
} from 'fastify';
import type { ZodTypeProvider } from 'fastify-type-provider-zod';
import { z } from 'zod';
import { ProjectId } from '../agents/projects.js';
import type { AuditLog } from '../audit/log.js';
import type { AuditedTransaction, Author, Database } from '../db/database.js';
import type { Page } from '../db/page.js';
import type { Dispatcher } from '../delivery/dispatcher.js';
import type { AddressCheckOptions } from '../delivery/net/address-check.js';
import type { Ingest } from '../ingest/ingest.js';
import type { Health } from '../runtime/health.js';
import type { Metrics } from '../runtime/metrics.js';
import type { Clock } from '../support/async/clock.js';
import { Name } from '../support/fields.js';
import type { Keyring } from '../support/keyring.js';
import type { Thresholds, WatchClock } from '../time/watched-time.js';
import { principalOf } from './authentication.js';

/** What route files are given. */
export type Api = FastifyInstance<
  RawServerDefault,
  RawRequestDefaultExpression,
  RawReplyDefaultExpression,
  FastifyBaseLogger,
  ZodTypeProvider
>;

export interface Services extends AddressCheckOptions {
  db: Database;
  audit: AuditLog;
  keyring: Keyring;
  clock: Clock;
  watchClock: WatchClock;
  defaults: Thresholds;
  ingest: Ingest;
  dispatcher: Pick<Dispatcher, 'test'>;
  health: Health;
  metrics: Metrics;
  /** Where users reach the server, with no trailing slash. */
  publicUrl: () => string;
  audited: Audited;
}

/** Each file of routes names the services that it needs. */
export type Uses<Name extends keyof Services> = Pick<Services, Name>;

export const IN_PROJECT = '/api/v1/projects/:project';
export const ProjectParams = z.object({ project: ProjectId });
export const ItemParams = ProjectParams.extend({ id: Name });
export const NoContent = z.null().describe('Done.');

export function pageOf<Item>(item: z.ZodType<Item>): z.ZodType<Page<Item>> {
  return z.object({ items: z.array(item), nextCursor: z.string().nullable() });
}

/** Runs commands in one transaction, with audit rows that name the caller. The project is null for the instance itself. */
export type Audited = <Project extends string | null, Result>(
  request: FastifyRequest,
  project: Project,
  work: (tx: AuditedTransaction<Project>) => Promise<Result>,
) => Promise<Result>;

export function authorOf<Project>(request: FastifyRequest, project: Project): Author<Project> {
  const { actor, instanceAdmin } = principalOf(request);
  return { project, actor, trusted: instanceAdmin };
}

interface ListRoute<Item, Query> {
  schema: {
    summary: string;
    params: typeof ProjectParams;
    querystring: Query;
    response: { 200: z.ZodType<Page<Item>> };
  };
}

/** The options of a route that lists something of a project's. */
export function listRoute<Item, Query extends z.ZodType>(
  summary: string,
  querystring: Query,
  item: z.ZodType<Item>,
): ListRoute<Item, Query> {
  return { schema: { summary, params: ProjectParams, querystring, response: { 200: pageOf(item) } } };
}

interface CreationRoute<Body, Answer> {
  schema: { summary: string; params: typeof ProjectParams; body: Body; response: { 201: Answer } };
}

/** The options of a route that adds something to a project. */
export function creationRoute<Body, Answer>(
  summary: string,
  body: Body,
  answer: Answer,
): CreationRoute<Body, Answer> {
  return { schema: { summary, params: ProjectParams, body, response: { 201: answer } } };
}

interface ItemRoute<Answer> {
  schema: { summary: string; params: typeof ItemParams; response: { 200: Answer } };
}

/** The options of a route about one of a project's items, with no body. */
export function itemRoute<Answer>(summary: string, answer: Answer): ItemRoute<Answer> {
  return { schema: { summary, params: ItemParams, response: { 200: answer } } };
}

interface ChangeRoute<Body, Answer> {
  schema: ItemRoute<Answer>['schema'] & { body: Body };
}

/** The options of a route that changes one of a project's items. */
export function changeRoute<Body, Answer>(
  summary: string,
  body: Body,
  answer: Answer,
): ChangeRoute<Body, Answer> {
  return { schema: { ...itemRoute(summary, answer).schema, body } };
}

/** Adds the route that removes one item of a project's list, such as `pools`. */
export function addRemoval(
  api: Api,
  audited: Audited,
  list: string,
  summary: string,
  remove: (tx: AuditedTransaction, id: string) => Promise<void>,
): void {
  const schema = { summary, params: ItemParams, response: { 204: NoContent } };
  api.delete(`${IN_PROJECT}/${list}/:id`, { schema }, async (request, reply) => {
    await audited(request, request.params.project, (tx) => remove(tx, request.params.id));
    return reply.code(204).send(null);
  });
}
