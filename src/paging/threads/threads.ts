import type { Insertable, Selectable } from 'kysely';
import { sql } from 'kysely';
import { sharedLabels } from '../../agents/labels.js';
import type { Transaction } from '../../db/database.js';
import { ROWS_PER_STATEMENT } from '../../db/database.js';
import { Drafts } from '../../db/drafts.js';
import { fromJson, toJson } from '../../db/json.js';
import { typeOf } from '../../delivery/channel-store.js';
import { queueDeliveries, withdrawDeliveries, withdrawReminders } from '../../delivery/deliveries.js';
import type { DeliveryTable } from '../../delivery/tables.js';
import type { EpisodeRow } from '../../detection/episodes/episodes.js';
import { chunks, distinct, groupBy, pluck, remember } from '../../support/collections.js';
import type { Moment } from '../../time/steady-time.js';
import { reasonOfHold } from '../holds/hold.js';
import type { Ledger } from '../incidents/ledger.js';
import type { OutageRow } from '../outages/outage.js';
import type { Step } from '../outages/review.js';
import { isNewFailure } from '../outages/review.js';
import type { Subscriber } from '../subscriptions.js';
import { isMoreSevere } from '../subscriptions.js';
import type { ThreadOutageTable } from '../tables.js';
import type { Notification } from './audience.js';
import type { ThreadRow } from './members.js';
import { isAboutOutages, isWaitingIn } from './members.js';

type Member = Selectable<ThreadOutageTable>;

/** A webhook gets episodes and not a story, so it needs a thread only to be reminded. */
function needsThread({ subscriber }: Notification): boolean {
  return subscriber.audience === 'people' || subscriber.remindMs !== null;
}

function isNewlySilenced({ before, outage }: Step): boolean {
  return outage.state === 'firing' && outage.hold !== null && reasonOfHold(before.hold) !== 'silence';
}

/** Puts a batch's news in the channels' threads. It runs while routing has its turn, which keeps drafting out. */
class Threads {
  readonly #threads = new Drafts<ThreadRow>('stillhere_threads', 'seq');
  readonly #forPeople = new Set<number>();
  readonly #added: Member[] = [];
  /** The threads whose waiting reminders are no longer true. */
  readonly #outdated = new Set<number>();
  readonly #deliveries: Insertable<DeliveryTable>[] = [];
  #members = new Map<number, Member[]>();
  /** The same, with the threads of other incidents. */
  #everyMember = new Map<number, Member[]>();
  #byIncident = new Map<number | null, ThreadRow[]>();
  readonly #tx: Transaction;
  readonly #ledger: Ledger;
  readonly #moment: Moment;

  constructor(tx: Transaction, ledger: Ledger, moment: Moment) {
    this.#tx = tx;
    this.#ledger = ledger;
    this.#moment = moment;
  }

  async read(outages: OutageRow[]): Promise<void> {
    const { query, engine } = this.#tx;
    const threads = await query
      .selectFrom('stillhere_threads as thread')
      .selectAll('thread')
      .select(sql<string>`(select type from stillhere_channels where id = "channelId")`.as('type'))
      .where(engine.isAnyOf('incidentSeq', distinct(pluck(outages, 'incidentSeq'))))
      .orderBy('seq')
      .execute();
    for (const { type, ...thread } of threads) {
      this.#threads.add(thread);
      if (typeOf({ type }).audience === 'people') this.#forPeople.add(thread.seq);
    }
    this.#byIncident = groupBy(this.#threads.rows, ({ incidentSeq }): number | null => incidentSeq);
    const members = await query
      .selectFrom('stillhere_thread_outages')
      .selectAll()
      .where(engine.isAnyOf('outageSeq', pluck(outages, 'seq')))
      .execute();
    this.#everyMember = groupBy(members, ({ outageSeq }) => outageSeq);
    // An outage that a hold has released is still counted in the threads of the incident that it has left.
    this.#members = groupBy(
      members.filter(({ threadSeq }) => this.#threads.get(threadSeq)),
      ({ outageSeq }) => outageSeq,
    );
  }

  async notify(notification: Notification): Promise<void> {
    const { outage, episode, subscriber, role, heardAs, isUnseen = false, at } = notification;
    const { channelId, severity, remindMs } = subscriber;
    if (outage.incidentSeq === null) return;
    // Each severity has a thread of its own, so that a critical outage never arrives as an update to a harmless one.
    const known = this.#threadsOf(outage, role).find(
      (thread) =>
        thread.channelId === channelId &&
        (role === 'told' ? !isMoreSevere(severity, thread.severity) : thread.severity === severity),
    );
    const thread = known ?? (await this.#threadFor(outage.incidentSeq, subscriber));
    if (role === 'told' && remindMs !== null)
      thread.remindAt = Math.min(thread.remindAt ?? Infinity, this.#moment.steady + remindMs);
    if (known) return;
    const member = {
      outageSeq: outage.seq,
      threadSeq: thread.seq,
      role,
      heardAs,
      isUnseen: Number(isUnseen),
    };
    if (isUnseen) this.#ledger.unacknowledgeIncident(outage.incidentSeq);
    this.#added.push(member);
    remember(this.#members, outage.seq, () => []).push(member);
    if (outage.agentKey !== null && thread.labels !== outage.labels)
      thread.labels = toJson(sharedLabels(fromJson(thread.labels ?? outage.labels), fromJson(outage.labels)));
    if (role === 'counted') return;
    thread.firingCount++;
    this.#deliver(thread, 'agent.offline', outage.seq, episode, at, outage.revision);
  }

  tellFailure({ outage, episode }: Step): void {
    this.#outdate(outage);
    for (const thread of this.#threadsOf(outage, 'told'))
      this.#deliver(
        thread,
        'job.failed',
        episode.seq,
        episode,
        this.#moment.now,
        fromJson(episode.laterDetails).length,
      );
  }

  /** A relapse is no news, except to a thread whose latest message was worded while the subject was back. */
  tellRelapse({ outage, episode, before }: Step): void {
    for (const thread of this.#threadsOf(outage, 'told'))
      if (thread.state === 'open' && (thread.countedAt ?? 0) >= (before.endedAt ?? Infinity))
        this.#deliver(thread, 'agent.offline', outage.seq, episode, episode.openedAt, outage.revision);
  }

  tellWorse({ outage, episode }: Step): void {
    this.#outdate(outage);
    for (const thread of this.#threadsOf(outage, 'told'))
      if (thread.state === 'open')
        this.#deliver(thread, 'agent.offline', outage.seq, episode, this.#moment.now, outage.revision);
  }

  tellEnd({ outage, episode, news }: Step): void {
    const at = (news === 'ended' && episode.endedAt) || this.#moment.now;
    this.#outdate(outage);
    for (const thread of this.#threadsOf(outage, 'told')) {
      thread.firingCount--;
      this.#deliver(thread, 'agent.online', outage.seq, episode, at);
    }
  }

  /** Takes silenced outages out of the threads that have sent nothing yet. A later review puts them back. */
  async takeBack(outages: OutageRow[]): Promise<void> {
    const tx = this.#tx;
    const pairs = outages.flatMap((outage) =>
      this.#threadsOf(outage, 'told').map((thread) => ({ seq: outage.seq, thread })),
    );
    for (const [thread, ofThread] of groupBy(pairs, (pair) => pair.thread)) {
      const seqs = pluck(ofThread, 'seq');
      await withdrawReminders(tx, sql`"threadSeq" = ${thread.seq}`);
      if (thread.state !== 'new') continue;
      thread.firingCount -= seqs.length;
      await withdrawDeliveries(tx, sql`${isWaitingIn(thread.seq)} and ${isAboutOutages(tx, seqs)}`);
      await tx.query
        .deleteFrom('stillhere_thread_outages')
        .where('threadSeq', '=', thread.seq)
        .where(tx.engine.isAnyOf('outageSeq', seqs))
        .execute();
    }
  }

  async saveNews(): Promise<void> {
    for (const some of chunks(this.#added, ROWS_PER_STATEMENT))
      await this.#tx.query.insertInto('stillhere_thread_outages').values(some).execute();
    await queueDeliveries(this.#tx, this.#deliveries);
    // A reminder is worded when it is queued, so news that comes while it waits would make it untrue.
    if (this.#outdated.size > 0)
      await withdrawReminders(this.#tx, this.#tx.engine.isAnyOf('threadSeq', [...this.#outdated]));
  }

  saveThreads(): Promise<void> {
    return this.#threads.save(this.#tx);
  }

  #outdate({ seq }: OutageRow): void {
    for (const { threadSeq } of this.#everyMember.get(seq) ?? []) this.#outdated.add(threadSeq);
  }

  #threadsOf({ seq, incidentSeq }: OutageRow, role: Member['role']): ThreadRow[] {
    return (this.#members.get(seq) ?? [])
      .filter((member) => member.role === role)
      .map(({ threadSeq }) => this.#threads.require(threadSeq))
      .filter((thread) => thread.incidentSeq === incidentSeq);
  }

  async #threadFor(incidentSeq: number, subscriber: Subscriber): Promise<ThreadRow> {
    const { channelId, severity, audience, createdAt } = subscriber;
    const incident = this.#ledger.require(incidentSeq);
    const ofIncident = remember(this.#byIncident, incidentSeq, () => []);
    const earlier = ofIncident.filter(
      (thread) => thread.channelId === channelId && thread.severity === severity,
    );
    const current = earlier.find(({ state }) => state !== 'closed');
    if (current) return current;
    // A pager that has resolved a key is never sent that key again.
    const suffixes = [
      ...(severity === 'critical' ? [] : [severity]),
      ...(earlier.length > 0 ? [earlier.length + 1] : []),
      // A channel that joins late may replace one on the same pager, whose removal resolves the usual key.
      ...(createdAt > incident.openedAt ? [channelId] : []),
    ];
    const key = [incident.id, ...suffixes].join('_');
    const state = audience === 'people' ? 'new' : 'open';
    const thread = this.#threads.add(
      await this.#tx.query
        .insertInto('stillhere_threads')
        .values({ incidentSeq, channelId, severity, key, state, firingCount: 0, newsAt: this.#moment.steady })
        .returningAll()
        .executeTakeFirstOrThrow(),
    );
    ofIncident.push(thread);
    if (audience === 'people') this.#forPeople.add(thread.seq);
    return thread;
  }

  #deliver(
    thread: ThreadRow,
    event: string,
    episodeSeq: number,
    { project, agentId }: EpisodeRow,
    createdAt: number,
    revision = 0,
  ): void {
    const { seq: threadSeq, incidentSeq, channelId, severity } = thread;
    if (!this.#forPeople.has(threadSeq)) return;
    const { steady } = this.#moment;
    Object.assign(thread, { newsAt: steady, waitingSince: thread.waitingSince ?? steady, dueAt: steady });
    this.#deliveries.push({
      project,
      channelId,
      event,
      severity,
      episodeSeq,
      revision,
      incidentSeq,
      threadSeq,
      agentId,
      createdAt,
    });
  }
}

export async function tellThreads(
  tx: Transaction,
  audience: Map<Step, Notification[]>,
  ledger: Ledger,
  moment: Moment,
): Promise<void> {
  const steps = [...audience.keys()];
  const outages = distinct([
    ...pluck(steps, 'outage'),
    ...pluck([...audience.values()].flat(), 'outage'),
  ]).filter(({ incidentSeq }) => incidentSeq !== null);
  if (outages.length === 0) return;
  const threads = new Threads(tx, ledger, moment);
  await threads.read(outages);
  for (const [step, notifications] of audience) {
    if (isNewFailure(step)) threads.tellFailure(step);
    else if (step.worseSince !== null) threads.tellWorse(step);
    else if (step.before.state === 'settling' && step.state === 'firing') threads.tellRelapse(step);
    for (const notification of notifications.filter(needsThread)) await threads.notify(notification);
    if (step.state === 'resolved') threads.tellEnd(step);
  }
  await threads.saveNews();
  await threads.takeBack(distinct(pluck(steps.filter(isNewlySilenced), 'outage')));
  await threads.saveThreads();
  await ledger.saveChanges(tx);
}
