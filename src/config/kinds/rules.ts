import { channelOf } from '../../automation/calls.js';
import { DEFAULT_BREAKER, NewRule, toRule } from '../../automation/rule.js';
import { createRule, deleteRule, lockRule, updateRule } from '../../automation/rule-store.js';
import { configOf } from '../../delivery/channel-store.js';
import { WebhookConfig } from '../../delivery/channels/webhook.js';
import { Secret } from '../diff.js';
import { toFileFields, withDurations } from '../durations.js';
import type { Kind } from '../kind.js';

type Action = NewRule['actions'][number];
type Webhook = Extract<Action, { type: 'webhook' }>;

const DEFAULTS = { conditions: {}, enabled: true, breaker: DEFAULT_BREAKER };

function webhookOf(rule: NewRule | undefined): Webhook | undefined {
  return rule?.actions.find((action) => action.type === 'webhook');
}

function withWebhook(rule: NewRule, webhook: Omit<Webhook, 'type'>): NewRule {
  const actions = rule.actions.map((action) =>
    action.type === 'webhook' ? { type: action.type, ...webhook } : action,
  );
  return { ...rule, actions };
}

/** Settings that are given again would count as mending the webhook, and as vouching for its address. */
function withoutKeptWebhook(rule: NewRule, stored: NewRule): NewRule {
  const [before, after] = [webhookOf(stored), webhookOf(rule)];
  return before?.url === after?.url && before?.secret === after?.secret ? withWebhook(rule, {}) : rule;
}

export const rules: Kind<NewRule, string> = {
  noun: 'rule',
  schema: NewRule.extend({
    dryRun: NewRule.shape.dryRun.describe(
      'By default, true for a rule with a webhook and false for any other.',
    ),
    breaker: withDurations(NewRule.shape.breaker.unwrap())
      .transform((given) => ({ ...DEFAULT_BREAKER, ...given }))
      .optional(),
  }),
  defaults: { ...DEFAULTS, breaker: {} },
  nameOf: ({ name }) => name,

  async read({ db, keyring, project }) {
    const rows = await db.query
      .selectFrom('stillhere_rules')
      .selectAll()
      .where('project', '=', project)
      .orderBy('name')
      .execute();
    const stored = [];
    for (const row of rows) {
      const { name, trigger, conditions, actions, enabled, dryRun, breaker } = toRule(row);
      const { maxFirings, windowSeconds } = breaker;
      const channel = await channelOf(db, row.id);
      const rule = {
        name,
        trigger,
        conditions,
        actions,
        enabled,
        dryRun,
        breaker: { maxFirings, windowSeconds },
      };
      stored.push({
        row: row.id,
        item: withWebhook(rule, channel ? WebhookConfig.parse(configOf(keyring, channel)) : {}),
      });
    }
    return stored;
  },

  settle({ item, path }, stored, { faults }) {
    const given = webhookOf(item);
    const webhook = { ...webhookOf(stored?.item), ...given };
    if (given && !webhook.url)
      faults.add([...path, 'actions', item.actions.indexOf(given), 'url'], 'is required for a new webhook');
    return withWebhook({ ...DEFAULTS, dryRun: given !== undefined, ...item }, webhook);
  },

  view: (rule) => ({
    ...rule,
    actions: rule.actions.map((action) =>
      action.type === 'webhook'
        ? { type: action.type, url: new Secret(action.url), secret: new Secret(action.secret) }
        : action,
    ),
    dryRun: rule.dryRun || webhookOf(rule) ? rule.dryRun : undefined,
    breaker: toFileFields(rule.breaker ?? {}, DEFAULT_BREAKER),
  }),

  prepare: ({ creates, updates, deletes }, { project, keyring }) => ({
    async run({ tx, trusted, done }) {
      const author = { keyring, trusted };
      for (const { item, change } of creates) {
        const { id, secret } = await createRule(tx, author, project, item);
        done(change, id, webhookOf(item)?.secret ? undefined : secret);
      }
      for (const { item, change, stored } of updates) {
        const row = await lockRule(tx, project, stored.row);
        const { id, secret } = await updateRule(tx, author, row, withoutKeptWebhook(item, stored.item));
        done(change, id, webhookOf(item)?.secret ? undefined : secret);
      }
      for (const { change, stored } of deletes) {
        await deleteRule(tx, (await lockRule(tx, project, stored.row)).id);
        done(change, stored.row);
      }
    },
  }),
};
