import { sql } from 'kysely';
import type { Queries, Transaction } from '../db/database.js';
import { toJson } from '../db/json.js';
import { afterText, type Page, type PageQuery, readPage } from '../db/page.js';
import { configOf, createChannel, deleteChannel, updateChannel } from '../delivery/channel-store.js';
import { WebhookConfig } from '../delivery/channels/webhook.js';
import { nameTaken, notFound, Refusal } from '../support/errors.js';
import { newId } from '../support/ids.js';
import type { Keyring } from '../support/keyring.js';
import { toMs } from '../support/time.js';
import { channelOf, withdrawCalls } from './calls.js';
import { DEFAULT_BREAKER, type NewRule, type Rule, type RuleChanges, type RuleRow, toRule } from './rule.js';
import type { StoredAction } from './tables.js';

/** Who is saving a rule. */
export interface RuleAuthor {
  keyring: Keyring;
  /** An instance admin, whose webhook may reach private addresses. */
  trusted: boolean;
}

/** The signing secret is there only when it has just been made. */
export type SavedRule = Rule & { secret?: string };

interface SavedActions {
  actions: StoredAction[];
  hasNewUrl: boolean;
  secret?: string;
}

async function saveActions(
  tx: Transaction,
  { keyring, trusted }: RuleAuthor,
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
        target: (await updateChannel(tx, keyring, channel, changes, trusted)).target,
      });
    } else {
      if (!config.url) throw new Refusal('invalid', 'actions: a new webhook needs a url');
      const input = { name: `webhook of ${rule.id}`, type, config: WebhookConfig.parse(config) };
      const { target, secret } = await createChannel(
        tx,
        keyring,
        { project: rule.project, trusted, ruleId: rule.id },
        input,
      );
      saved.actions.push({ type, target });
      saved.secret = secret;
    }
  }
  if (channel && !given.some(({ type }) => type === 'webhook')) await deleteChannel(tx, channel.id);
  return saved;
}

/** Changes a locked rule. */
export async function updateRule(
  tx: Transaction,
  author: RuleAuthor,
  rule: RuleRow,
  changes: RuleChanges,
): Promise<SavedRule> {
  const saved = changes.actions && (await saveActions(tx, author, rule, changes.actions));
  const enabled = changes.enabled ?? rule.enabled === 1;
  const dryRun = changes.dryRun ?? (saved?.hasNewUrl || rule.dryRun === 1);
  const row = await tx.query
    .updateTable('stillhere_rules')
    .set({
      name: changes.name,
      trigger: changes.trigger,
      conditions: changes.conditions && toJson(changes.conditions),
      actions: saved && toJson(saved.actions),
      enabled: Number(enabled),
      dryRun: Number(dryRun),
      maxFirings: changes.breaker?.maxFirings,
      windowMs: changes.breaker && toMs(changes.breaker.windowSeconds),
    })
    .where('id', '=', rule.id)
    .returningAll()
    .executeTakeFirstOrThrow()
    .catch((error: unknown) => {
      throw tx.engine.isDuplicate(error) ? nameTaken('rule', changes.name) : error;
    });
  const channel = await channelOf(tx, rule.id);
  if (channel && (dryRun || !enabled)) await withdrawCalls(tx, sql`"channelId" = ${channel.id}`);
  return { ...toRule(row), secret: saved?.secret };
}

export async function createRule(
  tx: Transaction,
  author: RuleAuthor,
  project: string,
  input: NewRule,
): Promise<SavedRule> {
  const blank = await tx.query
    .insertInto('stillhere_rules')
    .values({
      id: newId('rule'),
      project,
      name: input.name,
      trigger: input.trigger,
      conditions: toJson({}),
      actions: toJson([]),
      enabled: 1,
      dryRun: 0,
      maxFirings: DEFAULT_BREAKER.maxFirings,
      windowMs: toMs(DEFAULT_BREAKER.windowSeconds),
      createdAt: tx.engine.now(),
    })
    .onConflict((conflict) => conflict.doNothing())
    .returningAll()
    .executeTakeFirst();
  if (!blank) throw nameTaken('rule', input.name);
  return updateRule(tx, author, blank, input);
}

export async function lockRule(tx: Transaction, project: string, id: string): Promise<RuleRow> {
  const row = await tx.query
    .selectFrom('stillhere_rules')
    .selectAll()
    .where('project', '=', project)
    .where('id', '=', id)
    .modifyEnd(tx.engine.lockRows)
    .executeTakeFirst();
  if (!row) throw notFound('rule', id);
  return row;
}

export async function deleteRule(tx: Transaction, id: string): Promise<void> {
  await tx.query.deleteFrom('stillhere_channels').where('ruleId', '=', id).execute();
  await tx.query.deleteFrom('stillhere_rules').where('id', '=', id).execute();
}

/** In order of name. */
export function listRules(db: Queries, project: string, page: PageQuery): Promise<Page<Rule>> {
  const select = db.query
    .selectFrom('stillhere_rules')
    .selectAll()
    .where('project', '=', project)
    .where('name', '>', afterText(page));
  return readPage(select.orderBy('name'), page, (row) => row.name, toRule);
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
export async function switchAutomation(tx: Transaction, project: string, enabled: boolean): Promise<void> {
  // Waits for firings in progress, so that none queues a call after this.
  await tx.query
    .selectFrom('stillhere_rules')
    .select('id')
    .where('project', '=', project)
    .orderBy('id')
    .modifyEnd(tx.engine.lockRows)
    .execute();
  await tx.query
    .updateTable('stillhere_projects')
    .set({ rulesStoppedAt: enabled ? null : tx.engine.now() })
    .where('id', '=', project)
    .execute();
  if (!enabled) await withdrawCalls(tx, sql`project = ${project}`);
}
