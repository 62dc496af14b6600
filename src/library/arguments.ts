import type { Span } from '@opentelemetry/api';
import type { z } from 'zod';
import { AgentId } from '../agents/fields.js';
import { describeIssues } from '../support/fields.js';

/** Throws as the language's own functions do: a TypeError for the wrong type, else a RangeError. */
export function check<Value>(name: string, schema: z.ZodType<Value>, given: unknown): Value {
  const parsed = schema.safeParse(given);
  if (parsed.success) return parsed.data;
  const wrongType = parsed.error.issues.some(
    ({ code }) => code === 'invalid_type' || code === 'unrecognized_keys',
  );
  throw new (wrongType ? TypeError : RangeError)(describeIssues(parsed.error, name));
}

export function checkId(given: unknown, span: Span | undefined): string {
  const id = check('id', AgentId, given);
  span?.setAttribute('agent.id', id);
  return id;
}
