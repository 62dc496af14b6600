import type { Selectable } from 'kysely';
import { z } from 'zod';
import { Labels, matchesSelector } from '../agents/labels.js';
import { fromJson } from '../db/json.js';
import { WebhookConfig } from '../delivery/channels/webhook.js';
import type { EpisodeRow } from '../detection/episodes/episodes.js';
import { line, Name, Timestamp } from '../support/fields.js';
import { toIso, toSeconds } from '../support/time.js';
import { type RuleConditions, type RuleTable, TRIGGERS } from './tables.js';

export type RuleRow = Selectable<RuleTable>;

const Conditions = z.strictObject({
  name: Name.optional().describe("The agent's name, in which * stands for any text."),
  labels: Labels.optional(),
});

const Notify = z.strictObject({ type: z.literal('notify'), message: line(1000).optional() });
const TaskAction = z.strictObject({ type: z.enum(['retry', 'cancel']) });
const Webhook = z.strictObject({
  type: z.literal('webhook'),
  url: WebhookConfig.shape.url.optional().describe('When changing a rule, leave it out to keep it.'),
  secret: WebhookConfig.shape.secret.in,
});

const Actions = z
  .array(z.discriminatedUnion('type', [Notify, Webhook, TaskAction]))
  .min(1)
  .max(10)
  .refine(
    (actions) => actions.filter(({ type }) => type === 'webhook').length <= 1,
    'must have at most one webhook',
  );

const Breaker = z.strictObject({
  maxFirings: z.number().int().min(1).max(100_000).default(100),
  windowSeconds: z.number().int().min(1).max(86_400).default(3600),
});

export const NewRule = z.strictObject({
  name: Name,
  trigger: z.enum(TRIGGERS),
  conditions: Conditions.optional(),
  actions: Actions,
  enabled: z.boolean().optional(),
  dryRun: z
    .boolean()
    .optional()
    .describe('Unless given, a rule starts in it whenever it gets a new webhook URL.'),
  breaker: Breaker.optional(),
});
export type NewRule = z.output<typeof NewRule>;

export const DEFAULT_BREAKER = Breaker.parse({});

export const RuleChanges = NewRule.partial();
export type RuleChanges = z.output<typeof RuleChanges>;

export const Rule = z.object({
  id: z.string(),
  name: z.string(),
  trigger: z.enum(TRIGGERS),
  conditions: z.object({ name: z.string().optional(), labels: z.record(z.string(), z.string()).optional() }),
  actions: z.array(
    z.union([Notify, z.object({ type: z.literal('webhook'), target: z.string() }), TaskAction]),
  ),
  enabled: z.boolean(),
  dryRun: z.boolean(),
  breaker: z.object({ maxFirings: z.number(), windowSeconds: z.number(), trippedAt: Timestamp.nullable() }),
  warnings: z.array(z.string()),
  createdAt: Timestamp,
});
export type Rule = z.output<typeof Rule>;

export function toRule(row: RuleRow): Rule {
  const actions = fromJson(row.actions);
  return {
    id: row.id,
    name: row.name,
    trigger: row.trigger,
    conditions: fromJson(row.conditions),
    actions,
    enabled: row.enabled === 1,
    dryRun: row.dryRun === 1,
    breaker: {
      maxFirings: row.maxFirings,
      windowSeconds: toSeconds(row.windowMs),
      trippedAt: toIso(row.trippedAt),
    },
    warnings: actions
      .filter(({ type }) => type === 'retry' || type === 'cancel')
      .map(
        ({ type }) =>
          `An outage has no task to ${type}, so this is only recorded as no_target. Use notify to tell people.`,
      ),
    createdAt: toIso(row.createdAt),
  };
}

/** Not a regular expression, on which a pattern with many stars could take minutes. */
export function matchesPattern(text: string, pattern: string): boolean {
  const [first = '', ...rest] = pattern.split('*');
  const last = rest.pop();
  if (last === undefined) return text === first;
  let at = first.length;
  for (const part of rest) {
    const found = text.indexOf(part, at);
    if (found === -1) return false;
    at = found + part.length;
  }
  return text.startsWith(first) && text.endsWith(last) && at <= text.length - last.length;
}

export function meetsConditions(
  episode: Pick<EpisodeRow, 'agentName' | 'labels'>,
  { name = '*', labels = {} }: RuleConditions,
): boolean {
  return matchesPattern(episode.agentName, name) && matchesSelector(fromJson(episode.labels), labels);
}
