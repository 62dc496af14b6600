import { spawnSync } from 'node:child_process';
import { CronExpressionParser } from 'cron-parser';
import * as fc from 'fast-check';
import { expect, it } from 'vitest';
import { Schedule } from '../../../src/support/schedule/schedule.js';
import { nextSlots } from '../../../src/support/schedule/slots.js';
import { lacks, requireProgram } from '../../helpers/programs/installed.js';
import { calendarEvents, cronFields } from './expressions.js';

const FROM = Date.parse('2030-01-17T13:07:11Z');
const COUNT = 5;

function ours(cron: string, timeZone: string) {
  const { data } = Schedule.safeParse({ cron, timeZone });
  return data ? nextSlots(data, FROM, COUNT) : [];
}

/** The manual lists these as read differently by different schedulers. */
function isDisputed([, , day, , weekday]: string[]) {
  return (
    (day !== '*' && weekday !== '*' && [day, weekday].some((field) => field[0] === '*')) ||
    /(^|,)\w+\//.test(weekday)
  );
}

function byCronParser(cron: string, tz: string) {
  try {
    return CronExpressionParser.parse(cron, { currentDate: FROM, tz })
      .take(COUNT)
      .map((date) => date.getTime());
  } catch {
    // It refuses some that are valid, such as a list that has a value twice.
    return undefined;
  }
}

it('gives cron expressions the times that cron-parser does', async () => {
  const samples = await fc.sample(fc.tuple(cronFields, fc.constantFrom('UTC', 'Asia/Kolkata')), {
    seed: 1,
    numRuns: 3000,
  });
  const compared = samples
    .filter(([fields]) => !isDisputed(fields))
    .map(([fields, zone]) => ({ cron: fields.join(' '), zone, times: byCronParser(fields.join(' '), zone) }))
    .filter(({ times }) => times?.length === COUNT);
  expect(compared.length).toBeGreaterThan(700);
  expect(compared.map(({ cron, zone }) => ({ cron, zone, times: ours(cron, zone) }))).toEqual(compared);
});

it.skipIf(lacks('systemd-analyze'))('gives calendar events the times that systemd does', async () => {
  const events = await fc.sample(calendarEvents, { seed: 1, numRuns: 500 });
  const { stdout } = spawnSync(
    requireProgram('systemd-analyze'),
    ['calendar', `--iterations=${COUNT}`, `--base-time=@${FROM / 1000}`, ...events],
    { env: { TZ: 'UTC' }, encoding: 'utf8' },
  );
  const theirs = stdout
    .split('Normalized form')
    .slice(1)
    .map((text) =>
      [...text.matchAll(/(?:Next elapse|#\d): \w+ (\S+) (\S+) UTC/g)].map(([, date, time]) =>
        Date.parse(`${date}T${time}Z`),
      ),
    );
  expect(events.map((event) => [event, ours(event, 'UTC')])).toEqual(
    events.map((event, at) => [event, theirs[at]]),
  );
});
