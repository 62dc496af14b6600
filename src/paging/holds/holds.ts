import type { Queries } from '../../db/database.js';
import { distinct, pluck } from '../../support/collections.js';
import type { WatchedTime } from '../../time/watched-time.js';
import type { OutageRow } from '../outages/outage.js';
import { type PagingSettings, readSettings } from '../settings.js';
import { readAncestors } from './ancestors.js';
import { heldByParent } from './by-parent.js';
import { heldByItsMembers, heldByPool } from './by-pool.js';
import { afterRestore } from './by-restore.js';
import { heldBySilence } from './by-silence.js';
import type { Hold, Holdable, Reaches } from './hold.js';
import { reasonOfHold } from './hold.js';

/** Decides what holds a trouble. Paging, the explanation and `pagesAt` all ask this. */
export interface Holds {
  settingsOf: (project: string) => PagingSettings;
  /** A silence comes first, then a parent, then a pool. */
  holdOf: (trouble: Holdable) => Hold | undefined;
  /** The holds of its parent and its pools, whether or not it is silenced. */
  standInsFor: (trouble: Holdable) => Hold[];
}

/** For each outage, the channels that have been told of it. */
async function readTold(
  db: Queries,
  outages: OutageRow[],
): Promise<(outage: OutageRow, channelId: string) => boolean> {
  if (outages.length === 0) return () => false;
  const openings = await db.query
    .selectFrom('stillhere_deliveries')
    .select(['episodeSeq', 'channelId', 'threadSeq'])
    .where(
      db.engine.isAnyOf(
        'episodeSeq',
        outages.flatMap(({ seq, episodeSeq }) => [seq, episodeSeq]),
      ),
    )
    .where('event', '=', 'agent.offline')
    .execute();
  // People are told of an outage's first episode, and webhooks of each.
  return ({ seq, episodeSeq }, channelId) =>
    openings.some(
      (row) => row.channelId === channelId && row.episodeSeq === (row.threadSeq === null ? episodeSeq : seq),
    );
}

/** Reads what could hold these troubles. */
export async function readHolds(
  db: Queries,
  watched: WatchedTime,
  troubles: Holdable[],
  known?: Holds['settingsOf'],
): Promise<Holds> {
  const projects = distinct(pluck(troubles, 'project'));
  const settingsOf = known ?? (await readSettings(db, projects, watched.now));
  const ancestors = await readAncestors(db, watched, distinct(pluck(troubles, 'parentKey')));
  const pools = projects.flatMap((project) => settingsOf(project).pools);
  const holders = distinct([...pluck([...ancestors.values()], 'outage'), ...pluck(pools, 'outage')]);
  const isSilenced = ({ hold }: OutageRow): boolean => reasonOfHold(hold) === 'silence';
  const wasTold = await readTold(
    db,
    holders.filter((holder) => holder.state !== 'held' && isSilenced(holder)),
  );
  const byMembers = new Map<Holdable, Hold | undefined>();
  for (const trouble of troubles.filter(({ poolKey }) => poolKey !== null))
    byMembers.set(trouble, await heldByItsMembers(db, trouble, settingsOf(trouble.project), watched));

  // A silenced parent or pool pages nobody more, so it stands in only for those who have heard of it already.
  const reaches: Reaches = (holder, labels) =>
    !isSilenced(holder) ||
    (holder.state !== 'held' &&
      settingsOf(holder.project)
        .subscribersOf(labels)
        .every(({ channelId }) => wasTold(holder, channelId)));
  const standInsFor = (trouble: Holdable): Hold[] =>
    distinct([
      heldByParent(trouble, ancestors.get(trouble.parentKey), { watched, reaches, holdOf }),
      heldByPool(trouble, settingsOf(trouble.project).pools, reaches),
    ]);
  const holdOf = (trouble: Holdable): Hold | undefined => {
    const silence =
      heldBySilence(trouble, settingsOf(trouble.project).silences, watched) ?? byMembers.get(trouble);
    const [first, ...others] = silence ? [silence] : standInsFor(trouble);
    const hold = first && { ...first, holders: [first, ...others].flatMap(({ holders: each }) => each) };
    return afterRestore(trouble, hold, watched);
  };
  return { settingsOf, holdOf, standInsFor };
}
