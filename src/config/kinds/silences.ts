import { z } from 'zod';
import { readNow } from '../../db/database.js';
import {
  closeOfRunning,
  createSilence,
  NewSilence,
  occurrenceAfter,
  retireSilence,
  type SilenceRow,
  silencesSince,
  toSilence,
} from '../../paging/holds/silences.js';
import { Name } from '../../support/fields.js';
import { toIso } from '../../support/time.js';
import { withDurations } from '../durations.js';
import type { Kind, Scope } from '../kind.js';

const SilenceItem = z.strictObject({
  ...NewSilence.shape,
  name: Name,
  schedule: NewSilence.shape.schedule.unwrap().describe('When each occurrence starts.'),
  durationSeconds: NewSilence.shape.durationSeconds.unwrap().describe('Of each occurrence.'),
});
type SilenceItem = z.output<typeof SilenceItem>;

/** A start that has passed says no more than none. */
function withPlainTimes({ startsAt, endsAt, ...rest }: SilenceItem, now: number): SilenceItem {
  return {
    ...rest,
    startsAt: startsAt && Date.parse(startsAt) > now ? toIso(Date.parse(startsAt)) : undefined,
    endsAt: endsAt && toIso(Date.parse(endsAt)),
  };
}

function isOver({ endsAt }: SilenceItem, now: number): boolean {
  return endsAt !== undefined && Date.parse(endsAt) <= now;
}

/** One that will not recur is as good as a one-off, unless the file itself gives it that end. */
function isManaged(row: SilenceRow, { now, file }: Scope): boolean {
  if (occurrenceAfter(row, closeOfRunning(row, now))) return true;
  return (file.silences ?? []).some(
    (item) => Object(item).name === (row.name ?? row.id) && Date.parse(Object(item).endsAt) === row.endsAt,
  );
}

export const silences: Kind<SilenceItem, SilenceRow> = {
  noun: 'silence',
  schema: withDurations(SilenceItem),
  defaults: {},
  nameOf: ({ name }) => name,

  async read(scope) {
    const { db, project, now } = scope;
    return (await silencesSince(db, [project], now)).flatMap((row) => {
      const { id, name, selector, reason, schedule, durationSeconds, startsAt, endsAt } = toSilence(row, now);
      if (!schedule || !durationSeconds || !isManaged(row, scope)) return [];
      const item = {
        name: name ?? id,
        selector,
        reason,
        schedule,
        durationSeconds,
        startsAt,
        endsAt: endsAt ?? undefined,
      };
      return [{ row, item: withPlainTimes(item, now) }];
    });
  },

  settle({ item, path }, stored, { faults, now }) {
    if (item.startsAt && item.endsAt && Date.parse(item.endsAt) <= Date.parse(item.startsAt))
      faults.add([...path, 'endsAt'], 'must be after startsAt');
    // A file that applied yesterday must still apply today.
    return isOver(item, now) && !stored ? undefined : withPlainTimes(item, now);
  },

  prepare: ({ creates, updates, deletes }, { project }) => ({
    async run({ tx, actor, done }) {
      // A silence is replaced and not edited, because what it has held is judged by its past occurrences.
      for (const { stored } of [...updates, ...deletes]) await retireSilence(tx, stored.row);
      for (const { change, stored } of deletes) done(change, stored.row.id);
      for (const { item, change } of [...creates, ...updates]) {
        const over = isOver(item, await readNow(tx));
        done(change, over ? item.name : (await createSilence(tx, project, actor, item)).id);
      }
    },
  }),
};
