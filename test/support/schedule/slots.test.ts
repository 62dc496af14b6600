import * as fc from 'fast-check';
import { expect, it } from 'vitest';
import { nextSlot, nextSlots, slotOwedAfter } from '../../../src/support/schedule/slots.js';
import { DAY, MINUTE } from '../../../src/support/time.js';

const slots = (cron: string, timeZone: string, after: string, count: number) =>
  nextSlots({ cron, timeZone }, Date.parse(`${after}Z`), count).map((slot) =>
    new Date(slot).toISOString().slice(5, 16),
  );

it.each([
  [
    'Europe/Berlin',
    'skipped: due at the change',
    '2030-03-29T12:00',
    ['03-30T01:30', '03-31T01:00', '04-01T00:30'],
  ],
  [
    'Europe/Berlin',
    'repeated: due the first time',
    '2030-10-25T12:00',
    ['10-26T00:30', '10-27T00:30', '10-28T01:30'],
  ],
  [
    'America/New_York',
    'skipped: due at the change',
    '2030-03-08T12:00',
    ['03-09T07:30', '03-10T07:00', '03-11T06:30'],
  ],
  [
    'America/New_York',
    'after the repeated hour',
    '2030-11-01T12:00',
    ['11-02T06:30', '11-03T07:30', '11-04T07:30'],
  ],
  [
    'Australia/Lord_Howe',
    'where the half hour ends',
    '2030-10-04T00:00',
    ['10-04T16:00', '10-05T15:30', '10-06T15:30'],
  ],
  [
    'Australia/Lord_Howe',
    'after the repeated half hour',
    '2030-04-05T00:00',
    ['04-05T15:30', '04-06T16:00', '04-07T16:00'],
  ],
])('30 2 * * * in %s, %s', (timeZone, _name, after, expected) => {
  expect(slots('30 2 * * *', timeZone, after, 3)).toEqual(expected);
});

it('needs both day fields when one starts with a star, and otherwise either', () => {
  expect(slots('0 3 1-7 * */7', 'UTC', '2030-02-04T00:00', 2)).toEqual(['03-03T03:00', '04-07T03:00']);
  expect(slots('0 3 15 * 0', 'UTC', '2030-02-11T00:00', 2)).toEqual(['02-15T03:00', '02-17T03:00']);
});

const CHANGES = [
  ['Europe/Berlin', '2030-03-31T01:00Z'],
  ['Europe/Berlin', '2030-10-27T01:00Z'],
  ['America/New_York', '2030-03-10T07:00Z'],
  ['America/New_York', '2030-11-03T06:00Z'],
  ['Australia/Lord_Howe', '2030-10-05T15:30Z'],
  ['Australia/Lord_Howe', '2030-04-06T15:00Z'],
];

it.each(CHANGES)(
  '*/15 * * * * in %s is due every 15 real minutes through %s, wherever one starts',
  async (timeZone, change) => {
    await fc.assert(
      fc.property(fc.integer({ min: -5 * 60 * MINUTE, max: 5 * 60 * MINUTE }), (offset) => {
        const after = Date.parse(change) + offset;
        expect(nextSlot({ cron: '*/15 * * * *', timeZone }, after)).toBe(
          (Math.floor(after / (15 * MINUTE)) + 1) * 15 * MINUTE,
        );
      }),
      { seed: 1, numRuns: 100 },
    );
  },
);

it.each(CHANGES)(
  'a fixed time in %s is due once on the day of %s, wherever one starts',
  (timeZone, change) => {
    for (const cron of ['45 1 * * *', '15 2 * * *']) {
      const [first, second, third] = nextSlots({ cron, timeZone }, Date.parse(change) - 1.5 * DAY, 3);
      expect(Math.min(second - first, third - second)).toBeGreaterThan(0.9 * DAY);
      for (let after = second - 200 * MINUTE; after < second + 200 * MINUTE; after += 7 * MINUTE) {
        expect(nextSlot({ cron, timeZone }, after)).toBe(after < second ? second : third);
      }
    }
  },
);

it.each([
  ['0 * * * *', '00:59:30', '02:00'],
  ['0 * * * *', '00:58:00', '01:00'],
  ['0 * * * *', '01:00:00', '02:00'],
  ['* * * * *', '00:59:05', '01:00'],
  ['* * * * *', '00:59:58', '01:01'],
])('with %s, a success at %s next owes %s', (cron, success, owed) => {
  expect(slotOwedAfter({ cron, timeZone: 'UTC' }, Date.parse(`2030-01-01T${success}Z`))).toBe(
    Date.parse(`2030-01-01T${owed}Z`),
  );
});

it.each([
  ['skipped', '2030-03-29T12:00', ['03-30T01:30', '04-01T00:30']],
  ['repeated', '2030-10-26T12:00', ['10-27T00:30', '10-28T01:30']],
])('a calendar event whose time is %s is not due for it again', (_name, after, expected) => {
  expect(slots('02:30', 'Europe/Berlin', after, 2)).toEqual(expected);
});

it('gives up on a time that is skipped every year', () => {
  expect(slots('Sun *-03-25..31 02:*:*', 'Europe/Berlin', '2030-01-01T00:00', 1)).toEqual([]);
});
