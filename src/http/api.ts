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
import type { AuditEntry } from '../audit/log.js';
import type { Transaction } from '../db/database.js';
import type { Page } from '../db/page.js';
import type { Replica } from '../runtime/replica.js';
import { Name } from '../support/fields.js';
import { principalOf } from './authentication.js';

/** What route files are given. */
export type Api = FastifyInstance<
  RawServerDefault,
  RawRequestDefaultExpression,
  RawReplyDefaultExpression,
  FastifyBaseLogger,
  ZodTypeProvider
>;

export interface RouteContext {
  replica: Replica;
  /** Where users reach the server, with no trailing slash. */
  publicUrl(): string;
}

export const IN_PROJECT = '/api/v1/projects/:project';
export const ProjectParams = z.object({ project: ProjectId });
export const ItemParams = ProjectParams.extend({ id: Name });
export const NoContent = z.null().describe('Done.');

export function pageOf<Item>(item: z.ZodType<Item>): z.ZodType<Page<Item>> {
  return z.object({ items: z.array(item), nextCursor: z.string().nullable() });
}

export type RecordChange = (action: string, target: string, details?: Record<string, unknown>) => void;

/** Makes a change and its audit rows, which name the caller, in one transaction. */
export function audited<Result>(
  replica: Replica,
  request: FastifyRequest,
  project: string | null,
  change: (tx: Transaction, record: RecordChange) => Promise<Result>,
): Promise<Result> {
  const { actor } = principalOf(request);
  return replica.db.write(async (tx) => {
    const entries: AuditEntry[] = [];
    const result = await change(tx, (action, target, details) =>
      entries.push({ project, actor, action, target, details }),
    );
    await replica.audit.append(tx, entries);
    return result;
  });
}
