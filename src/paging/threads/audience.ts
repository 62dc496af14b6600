import type { Labels } from '../../agents/labels.js';
import type { Queries } from '../../db/database.js';
import type { Drafts } from '../../db/drafts.js';
import type { Json } from '../../db/json.js';
import { fromJson } from '../../db/json.js';
import type { EpisodeRow } from '../../detection/episodes/episodes.js';
import { episodesBySeq } from '../../detection/episodes/episodes.js';
import { distinct, pluck } from '../../support/collections.js';
import { isCounted } from '../incidents/grouping.js';
import type { OutageRow } from '../outages/outage.js';
import type { Reviewed, Step } from '../outages/review.js';
import type { Subscriber } from '../subscriptions.js';
import { mildly } from '../subscriptions.js';
import type { ThreadOutageTable } from '../tables.js';

/** An outage that a channel is to know of. */
export interface Notification {
  outage: OutageRow;
  /** Its open episode. */
  episode: EpisodeRow;
  subscriber: Subscriber;
  /** See `ThreadOutageTable`. */
  role: ThreadOutageTable['role'];
  heardAs: Json<Labels> | null;
  isUnseen?: boolean;
  /** When that became so. */
  at: number;
}

/**
 * Who is to know of what, after each step of a review. An outage that fires is told to its subscribers. One that a
 * parent or a pool holds has its subscribers told of that parent or pool instead, and is counted in their messages.
 */
export async function audienceOf(
  db: Queries,
  now: number,
  { steps, settingsOf }: Reviewed,
  outages: Drafts<OutageRow>,
): Promise<Map<Step, Notification[]>> {
  const holdersOf = ({ hold }: Step): OutageRow[] =>
    (hold?.holders ?? [])
      .map(({ seq }) => outages.require(seq))
      .filter((holder) => holder.state === 'firing' && holder.hold === null);
  const episodes = await episodesBySeq(db, pluck(steps.flatMap(holdersOf), 'episodeSeq'));
  const notificationsOf = (step: Step): Notification[] => {
    const { outage, episode, news, before } = step;
    /** Those who hear of one outage, at the severity that the outage which they are told of allows. */
    const subscribersOf = ({ project, labels }: OutageRow, { isUnconfirmed }: OutageRow): Subscriber[] => {
      const subscribers = settingsOf(project).subscribersOf(fromJson(labels));
      return isUnconfirmed
        ? subscribers.map((each) => Object.assign({}, each, { severity: mildly(each.severity) }))
        : subscribers;
    };
    const at = before.hold === 'unrouted' ? episode.openedAt : now;
    if (news === 'open')
      return subscribersOf(outage, outage).map((subscriber) => ({
        outage,
        episode,
        subscriber,
        role: 'told',
        heardAs: null,
        at,
      }));
    const holders = holdersOf(step);
    const told = holders.flatMap((holder) =>
      distinct([episodes.get(holder.episodeSeq)]).flatMap((open) =>
        subscribersOf(outage, holder).map(
          (subscriber): Notification => ({
            outage: holder,
            episode: open,
            subscriber,
            role: 'told',
            heardAs: outage.labels,
            isUnseen: holder.acknowledgedAt !== null && outage.acknowledgedAt === null,
            at,
          }),
        ),
      ),
    );
    const counting =
      isCounted(step) && outage.state === 'held' && outage.incidentSeq !== null
        ? [
            ...holders.flatMap((holder) => subscribersOf(holder, holder)),
            ...subscribersOf(outage, holders[0] ?? outage),
          ]
        : [];
    return [
      ...told,
      ...counting.map(
        (subscriber): Notification => ({ outage, episode, subscriber, role: 'counted', heardAs: null, at }),
      ),
    ];
  };
  return new Map(steps.map((step) => [step, notificationsOf(step)]));
}
