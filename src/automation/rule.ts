import type { Selectable } from 'kysely';
import { z } from 'zod';
import { Labels, matchesSelector, ShownLabels } from '../agents/labels.js';
import { FieldTable, flag, json, plain, text } from '../db/fields.js';
import { fromJson } from '../db/json.js';
import { WebhookConfig } from '../delivery/channels/webhook.js';
import type { EpisodeRow } from '../detection/episodes/episodes.js';
import { TRIGGERS } from '../paging/tables.js';
import { line, Name, Timestamp } from '../support/fields.js';
import { toIso, toSeconds } from '../support/time.js';
import type { RuleTable } from './tables.js';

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

const ShownConditions = z.object({ name: z.string().optional(), labels: ShownLabels.optional() });
export type RuleConditions = z.output<typeof ShownConditions>;

/** A webhook's URL and secret are in the rule's hidden channel, so the rule has only its target. */
const StoredAction = z.union([
  Notify,
  z.object({ type: z.literal('webhook'), target: z.string() }),
  TaskAction,
]);
export type StoredAction = z.output<typeof StoredAction>;

export const RULE_FIELDS = new FieldTable({
  name: { ...text('name'), schema: Name },
  trigger: { ...plain('trigger', z.enum(TRIGGERS)), schema: z.enum(TRIGGERS) },
  conditions: { ...json('conditions', ShownConditions), default: {}, schema: Conditions.optional() },
  actions: { ...json('actions', z.array(StoredAction)), schema: Actions },
  enabled: { ...flag('enabled'), default: true, schema: z.boolean().optional() },
  dryRun: {
    ...flag('dryRun'),
    default: false,
    schema: z
      .boolean()
      .optional()
      .describe('Unless given, a rule starts in it whenever it gets a new webhook URL.'),
  },
});

export const NewRule = z.strictObject({ ...RULE_FIELDS.schemas, breaker: Breaker.optional() });
export type NewRule = z.output<typeof NewRule>;

export const DEFAULT_BREAKER = Breaker.parse({});

export const RuleChanges = NewRule.partial();
export type RuleChanges = z.output<typeof RuleChanges>;

export const Rule = z.object({
  id: z.string(),
  ...RULE_FIELDS.shown,
  breaker: z.object({ maxFirings: z.number(), windowSeconds: z.number(), trippedAt: Timestamp.nullable() }),
  lastError: z.string().nullable().describe('Why the last call of its webhook failed; null if it did not.'),
  warnings: z.array(z.string()),
  createdAt: Timestamp,
});
export type Rule = z.output<typeof Rule>;

export function toRule(row: RuleRow, lastError: string | null = null): Rule {
  const fields = RULE_FIELDS.fromRow(row);
  return {
    id: row.id,
    ...fields,
    breaker: {
      maxFirings: row.maxFirings,
      windowSeconds: toSeconds(row.windowMs),
      trippedAt: toIso(row.trippedAt),
    },
    lastError,
    warnings: fields.actions
      .filter(({ type }) => type === 'retry' || type === 'cancel')
      .map(
        ({ type }) =>
          `An outage has no task to ${type}, so this is only recorded as no_target. Use notify to tell people.`,
      ),
    createdAt: toIso(row.createdAt),
  };
}

/** Not a regular expression, on which a pattern with many stars could take minutes. */
export function matchesPattern(name: string, pattern: string): boolean {
  const [first = '', ...rest] = pattern.split('*');
  const last = rest.pop();
  if (last === undefined) return name === first;
  let at = first.length;
  for (const part of rest) {
    const found = name.indexOf(part, at);
    if (found === -1) return false;
    at = found + part.length;
  }
  return name.startsWith(first) && name.endsWith(last) && at <= name.length - last.length;
}

export function meetsConditions(
  episode: Pick<EpisodeRow, 'agentName' | 'labels'>,
  { name = '*', labels = {} }: RuleConditions,
): boolean {
  return matchesPattern(episode.agentName, name) && matchesSelector(fromJson(episode.labels), labels);
}
