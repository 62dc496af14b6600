import { sql } from 'kysely';
import { setRulesStopped } from '../agents/projects.js';
import type { AuditedTransaction, Queries, Transaction } from '../db/database.js';
import { readNow } from '../db/database.js';
import { raiseNotice } from '../db/outbox.js';
import { Store } from '../db/store.js';
import { changeChannel, configOf, deleteChannelsOfRules, insertChannels } from '../delivery/channel-store.js';
import { WebhookConfig } from '../delivery/channels/webhook.js';
import { indexBy, single, zip } from '../support/collections.js';
import { Refusal } from '../support/errors.js';
import type { Keyring } from '../support/keyring.js';
import { toMs } from '../support/time.js';
import { channelOf, withdrawCalls } from './calls.js';
import type { StoredAction } from './rule.js';
import {
  DEFAULT_BREAKER,
  type NewRule,
  RULE_FIELDS,
  type Rule,
  type RuleChanges,
  type RuleRow,
  toRule,
} from './rule.js';

/** The signing secret is there only when it has just been made. */
export type SavedRule = Rule & { secret?: string };

interface SavedActions {
  actions: StoredAction[];
  hasNewUrl: boolean;
  secret?: string;
}

async function saveActions(
  tx: AuditedTransaction,
  keyring: Keyring,
  rule: RuleRow,
  given: NewRule['actions'],
): Promise<SavedActions> {
  const channel = await channelOf(tx, rule.id);
  const saved: SavedActions = { actions: [], hasNewUrl: false };
  for (const action of given) {
    if (action.type !== 'webhook') {
      saved.actions.push(action);
      continue;
    }
    const { type, ...config } = action;
    saved.hasNewUrl = config.url !== undefined && config.url !== (channel && configOf(keyring, channel).url);
    if (channel) {
      const changes = config.url || config.secret ? { config } : {};
      saved.actions.push({
        type,
        target: (await changeChannel(tx, keyring, channel, changes)).target,
      });
    } else {
      if (!config.url) throw new Refusal('invalid', 'actions: a new webhook needs a url');
      const input = { name: `webhook of ${rule.id}`, type, config: WebhookConfig.parse(config) };
      const { target, secret } = single(await insertChannels(tx, keyring, [input], rule.id));
      saved.actions.push({ type, target });
      saved.secret = secret;
    }
  }
  if (channel && !given.some(({ type }) => type === 'webhook')) await deleteChannelsOfRules(tx, [rule.id]);
  return saved;
}

export const ruleStore = new Store('stillhere_rules', 'rule', 'rule');

function breakerColumns({
  maxFirings,
  windowSeconds,
}: typeof DEFAULT_BREAKER): Pick<RuleRow, 'maxFirings' | 'windowMs'> {
  return { maxFirings, windowMs: toMs(windowSeconds) };
}

/** Changes locked rules, and records each as it then stands. */
async function saveRules(
  tx: AuditedTransaction,
  keyring: Keyring,
  action: string,
  rules: [RuleRow, RuleChanges][],
): Promise<SavedRule[]> {
  const savedRules: SavedRule[] = [];
  for (const [before, changes] of rules) {
    const saved = changes.actions && (await saveActions(tx, keyring, before, changes.actions));
    const dryRun = changes.dryRun ?? (saved?.hasNewUrl || before.dryRun === 1);
    const row = await ruleStore.update(tx, before.id, {
      ...RULE_FIELDS.toColumns({ ...changes, actions: saved?.actions, dryRun }),
      ...(changes.breaker && breakerColumns(changes.breaker)),
    });
    const channel = await channelOf(tx, row.id);
    const rule = toRule(row, channel?.lastError);
    if (channel && (rule.dryRun || !rule.enabled)) await withdrawCalls(tx, sql`"channelId" = ${channel.id}`);
    tx.record(action, rule.id, { ...RULE_FIELDS.fromRow(row), breaker: rule.breaker });
    savedRules.push({ ...rule, secret: saved?.secret });
  }
  return savedRules;
}

export async function createRules(
  tx: AuditedTransaction,
  keyring: Keyring,
  rules: NewRule[],
): Promise<SavedRule[]> {
  const shared = { ...breakerColumns(DEFAULT_BREAKER), createdAt: await readNow(tx) };
  // The actions are saved afterwards, because a webhook's channel needs the rule's id.
  const rows = await ruleStore.insert(
    tx,
    rules.map((rule) => ({ ...RULE_FIELDS.toRow({ ...rule, actions: [] }), ...shared })),
  );
  return saveRules(tx, keyring, 'rule.created', zip(rows, rules));
}

export async function updateRules(
  tx: AuditedTransaction,
  keyring: Keyring,
  rules: (RuleChanges & { id: string })[],
): Promise<SavedRule[]> {
  return saveRules(tx, keyring, 'rule.updated', await ruleStore.lockFor(tx, rules));
}

export function endTripNotice(
  tx: Transaction,
  { id, project, name }: Pick<RuleRow, 'id' | 'project' | 'name'>,
  what: string,
): Promise<void> {
  return raiseNotice(tx, 'rule.resumed', project, {
    title: `The rule ${name} ${what}`,
    text: '',
    data: { ruleId: id },
    standing: { topic: `rule ${id}`, isOver: true },
  });
}

export async function deleteRules(tx: AuditedTransaction, ids: string[]): Promise<void> {
  await ruleStore.lock(tx, ids);
  // The end of a notice about a webhook names its rule.
  await deleteChannelsOfRules(tx, ids);
  for (const rule of await ruleStore.delete(tx, ids)) {
    if (rule.trippedAt !== null) await endTripNotice(tx, rule, 'was removed');
    tx.record('rule.deleted', rule.id, { name: rule.name });
  }
}

/** Gives what shows the project's rules, each with the error of its webhook. */
export async function ruleViewer(db: Queries, project: string): Promise<(row: RuleRow) => Rule> {
  const hooks = await db.query
    .selectFrom('stillhere_channels')
    .select(['ruleId', 'lastError'])
    .where('project', '=', project)
    .execute();
  const byRule = indexBy(hooks, ({ ruleId }) => ruleId);
  return (row) => toRule(row, byRule.get(row.id)?.lastError);
}

export async function automationIsOn(db: Queries, project: string): Promise<boolean> {
  const row = await db.query
    .selectFrom('stillhere_projects')
    .select('rulesStoppedAt')
    .where('id', '=', project)
    .executeTakeFirstOrThrow();
  return row.rulesStoppedAt === null;
}

/** The kill switch. Turning it off also withdraws the calls that are still queued. */
export async function switchAutomation(tx: AuditedTransaction, enabled: boolean): Promise<void> {
  const { project } = tx;
  // Waits for firings in progress, so that none queues a call after this.
  await tx.query
    .selectFrom('stillhere_rules')
    .select('id')
    .where('project', '=', project)
    .orderBy('id')
    .modifyEnd(tx.engine.lockRows)
    .execute();
  await setRulesStopped(tx, project, !enabled);
  tx.record(enabled ? 'automation.resumed' : 'automation.stopped', project);
  if (!enabled) await withdrawCalls(tx, sql`project = ${project}`);
}
