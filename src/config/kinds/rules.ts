import { channelOf } from '../../automation/calls.js';
import { DEFAULT_BREAKER, NewRule, RULE_FIELDS, toRule } from '../../automation/rule.js';
import { createRules, deleteRules, ruleStore, updateRules } from '../../automation/rule-store.js';
import { configOf } from '../../delivery/channel-store.js';
import { WebhookConfig, webhook as webhookType } from '../../delivery/channels/webhook.js';
import { pluck, zip } from '../../support/collections.js';
import { Secret } from '../diff.js';
import { toFileFields, withDurations } from '../durations.js';
import type { Kind, Stored } from '../kind.js';
import { idsOf } from '../kind.js';
import { checkAddress } from './addresses.js';

type Action = NewRule['actions'][number];
type Webhook = Extract<Action, { type: 'webhook' }>;

const DEFAULTS = { ...RULE_FIELDS.defaults, breaker: DEFAULT_BREAKER };

function webhookOf(rule: NewRule | undefined): Webhook | undefined {
  return rule?.actions.find((action) => action.type === 'webhook');
}

function withWebhook(rule: NewRule, webhook: Omit<Webhook, 'type'>): NewRule {
  const actions = rule.actions.map((action) =>
    action.type === 'webhook' ? { type: action.type, ...webhook } : action,
  );
  return { ...rule, actions };
}

/** Leaves out a webhook that has not changed. Giving it again would mark it as fixed, and as trusted by this author. */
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
  // The default of `dryRun` depends on the rule, so `view` decides whether to show it.
  defaults: { ...DEFAULTS, dryRun: undefined, breaker: {} },
  nameOf: ({ name }) => name,

  async read({ db, keyring, project }) {
    const stored: Stored<NewRule, string>[] = [];
    for (const row of await ruleStore.all(db, project)) {
      const { maxFirings, windowSeconds } = toRule(row).breaker;
      const rule = { ...RULE_FIELDS.fromRow(row), breaker: { maxFirings, windowSeconds } };
      const channel = await channelOf(db, row.id);
      stored.push({
        row: row.id,
        item: withWebhook(rule, channel ? WebhookConfig.parse(configOf(keyring, channel)) : {}),
      });
    }
    return stored;
  },

  complete({ item, path }, stored, { faults }) {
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

  async prepare({ creates, updates, deletes }, planning) {
    const { keyring } = planning;
    const changed = updates.map(({ item, path, stored }) => ({
      path,
      item: { ...withoutKeptWebhook(item, stored.item), id: stored.row },
    }));
    for (const { item, path } of [...creates, ...changed]) {
      const saved = webhookOf(item);
      if (saved?.url)
        await checkAddress(planning, [...path, 'actions', item.actions.indexOf(saved)], webhookType, saved);
    }
    return {
      async run({ tx, reveal }) {
        const created = await createRules(tx, keyring, pluck(creates, 'item'));
        const updated = await updateRules(tx, keyring, pluck(changed, 'item'));
        for (const [{ item, change }, { secret }] of zip([...creates, ...updates], [...created, ...updated]))
          if (!webhookOf(item)?.secret) reveal(change, secret);
        await deleteRules(tx, idsOf(deletes));
      },
    };
  },
};
