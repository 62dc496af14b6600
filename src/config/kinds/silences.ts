import { z } from 'zod';
import { readNow } from '../../db/database.js';
import {
  closeOfRunning,
  createSilences,
  NewSilence,
  occurrenceAfter,
  replaceSilences,
  retireSilences,
  type SilenceRow,
  silencesSince,
  toSilence,
} from '../../paging/holds/silences.js';
import { pluck } from '../../support/collections.js';
import { Name } from '../../support/fields.js';
import { nextSlot } from '../../support/schedule/slots.js';
import { NEVER, toIso, toMs } from '../../support/time.js';
import { withDurations } from '../durations.js';
import type { Kind, Listed, Scope } from '../kind.js';
import { idsOf } from '../kind.js';

const SilenceItem = z.strictObject({
  ...NewSilence.shape,
  name: Name,
  schedule: NewSilence.shape.schedule.unwrap().describe('When each occurrence starts.'),
  durationSeconds: NewSilence.shape.durationSeconds.unwrap().describe('Of each occurrence.'),
});
type SilenceItem = z.output<typeof SilenceItem>;

/** Normalises the times for comparison. A start in the past means the same as no start. */
function withPlainTimes({ startsAt, endsAt, ...rest }: SilenceItem, now: number): SilenceItem {
  return {
    ...rest,
    startsAt: startsAt && Date.parse(startsAt) > now ? toIso(Date.parse(startsAt)) : undefined,
    endsAt: endsAt && toIso(Date.parse(endsAt)),
  };
}

function isOver({ endsAt, schedule, durationSeconds }: SilenceItem, now: number): boolean {
  if (nextSlot(schedule, now - toMs(durationSeconds)) === NEVER) return true;
  return endsAt !== undefined && Date.parse(endsAt) <= now;
}

/** Files do not manage a silence that will not recur, unless the file itself gives it that end. */
function isManaged(row: SilenceRow, { now, file }: Scope): boolean {
  if (occurrenceAfter(row, closeOfRunning(row, now))) return true;
  return (file.silences ?? []).some(
    (item) =>
      Object(item).name === (row.name ?? row.id) && (Date.parse(Object(item).endsAt) || null) === row.endsAt,
  );
}

export const silences: Kind<SilenceItem, string> = {
  noun: 'silence',
  schema: withDurations(SilenceItem),
  defaults: {},
  nameOf: ({ name }) => name,

  async read(scope) {
    const { db, project, now } = scope;
    return (await silencesSince(db, [project], now)).flatMap((row) => {
      const { id, name, selector, reason, schedule, durationSeconds, startsAt, endsAt } = toSilence(row, now);
      if (!schedule || !durationSeconds || !isManaged(row, scope)) return [];
      const item = { name: name ?? id, selector, reason, schedule, durationSeconds, startsAt };
      return [{ row: id, item: withPlainTimes({ ...item, endsAt: endsAt ?? undefined }, now) }];
    });
  },

  complete({ item, path }, stored, { faults, now }) {
    if (item.startsAt && item.endsAt && Date.parse(item.endsAt) <= Date.parse(item.startsAt))
      faults.add([...path, 'endsAt'], 'must be after startsAt');
    // A file that applied yesterday must still apply today.
    return isOver(item, now) && !stored ? undefined : withPlainTimes(item, now);
  },

  prepare: ({ creates, updates, deletes }) => ({
    async run({ tx }) {
      const now = await readNow(tx);
      const isCurrent = ({ item }: Listed<SilenceItem>): boolean => !isOver(item, now);
      await createSilences(tx, pluck(creates.filter(isCurrent), 'item'));
      await replaceSilences(
        tx,
        updates.filter(isCurrent).map(({ item, stored }) => ({ id: stored.row, by: item })),
      );
      await retireSilences(tx, idsOf([...deletes, ...updates.filter((step) => !isCurrent(step))]));
    },
  }),
};
