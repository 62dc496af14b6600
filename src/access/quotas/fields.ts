import { z } from 'zod';
import { FieldTable, plain } from '../../db/fields.js';

const Quota = z.number().int('must be a whole number').min(0, 'must not be negative').optional();

export const QUOTA_FIELDS = new FieldTable({
  maxAgents: {
    ...plain('maxAgents', z.number()),
    default: 250_000,
    schema: Quota.describe('How many agents that it enrolled may exist at once.'),
  },
  maxBytes: {
    ...plain('maxBytes', z.number()),
    default: 32_000_000,
    schema: Quota.describe('For the ids, names and labels that those agents sent.'),
  },
});

export const QuotaChanges = z.strictObject(QUOTA_FIELDS.schemas);
export type QuotaChanges = z.output<typeof QuotaChanges>;

export const QuotaUse = z.object({
  agents: z.number(),
  bytes: z.number(),
});
