import { expect, it } from 'vitest';
import { describeIssues } from '../../../src/support/fields.js';
import { Schedule } from '../../../src/support/schedule/schedule.js';
import { nextSlots } from '../../../src/support/schedule/slots.js';
import { inWords } from '../../../src/support/schedule/words.js';

// It is a Tuesday.
const NEW_YEAR = Date.parse('2030-01-01T00:00Z');

it.each([
  ['0/5 * * * *', '01-01T00:05 01-01T00:10', 'Every 5 minutes'],
  ['5/15 * * * *', '01-01T00:05 01-01T00:20', 'At 5, 20, 35, and 50 minutes past the hour'],
  ['*/90 * * * *', '01-01T01:00 01-01T02:00', 'Every hour'],
  ['*/45 * * * *', '01-01T00:45 01-01T01:00', 'At 0 and 45 minutes past the hour'],
  [
    '15,45 19 * * *',
    '01-01T19:15 01-01T19:45',
    'At 15 and 45 minutes past the hour, at 19:00 through 19:59, every day',
  ],
  [
    '0,20 7,19 * * *',
    '01-01T07:00 01-01T07:20',
    'At 0 and 20 minutes past the hour, at 07:00 through 07:59 and 19:00 through 19:59, every day',
  ],
  ['30\t2 *  * *\r\n', '01-01T02:30 01-02T02:30', 'At 02:30, every day'],
  ['0 3 ? * mon-Friday', '01-01T03:00 01-02T03:00', 'At 03:00, Monday through Friday'],
  ['0 3 * * FRI-SUN', '01-04T03:00 01-05T03:00', 'At 03:00, only on Sunday, Friday, and Saturday'],
  ['0 3 * * SUN-SUN', '01-06T03:00 01-13T03:00', 'At 03:00, only on Sunday'],
  ['0 3 1-31 * MON', '01-01T03:00 01-02T03:00', 'At 03:00, every day'],
  ['0 3 15 * 1', '01-07T03:00 01-14T03:00', 'At 03:00, on day 15 of the month, and on Monday'],
  ['0 3 1-7 * */7', '01-06T03:00 02-03T03:00', 'At 03:00, between day 1 and 7 of the month, only on Sunday'],
  ['0 3 L * *', '01-31T03:00 02-28T03:00', 'At 03:00, on the last day of the month'],
  ['0 3 * * 5L', '01-25T03:00 02-22T03:00', 'At 03:00, on the last Friday of the month'],
  ['0 3 * * MON#2', '01-14T03:00 02-11T03:00', 'At 03:00, on the second Monday of the month'],
  ['0 3 1,LW * *', '01-01T03:00 01-31T03:00', null],
  ['@Weekly', '01-06T00:00 01-13T00:00', 'At 00:00, only on Sunday'],
  ['CRON_TZ=Europe/Berlin 30 2 * * *', '01-01T01:30 01-02T01:30', 'At 02:30, every day (Europe/Berlin)'],
  ['weekly', '01-07T00:00 01-14T00:00', 'At 00:00, only on Monday'],
  ['Sat..Sun 02:30', '01-05T02:30 01-06T02:30', 'At 02:30, only on Sunday and Saturday'],
  ['*:0/20', '01-01T00:20 01-01T00:40', 'Every 20 minutes'],
  ['*-*~1 12:00', '01-31T12:00 02-28T12:00', 'At 12:00, on the last day of the month'],
  [
    'Mon *-05~07/1',
    '05-27T00:00 05-26T00:00',
    'At 00:00, only on Monday, only in May, in the last 7 days of the month',
  ],
  ['2030-06-01 09:00', '06-01T09:00', 'At 09:00, on day 1 of the month, only in June, only in 2030'],
  [
    '08:00\n20:00 Asia/Tokyo',
    '01-01T08:00 01-01T11:00',
    'At 08:00, every day; At 20:00, every day (Asia/Tokyo)',
  ],
])('reads %j', (given, times, words) => {
  const schedule = Schedule.parse(given);
  const slots = nextSlots(schedule, NEW_YEAR, 2).map((slot) => new Date(slot).toISOString().slice(5, 16));
  expect([slots.join(' '), inWords(schedule.cron)]).toEqual([times, words]);
});

it.each([
  ['TZ=Asia/Tokyo @daily', 'Asia/Tokyo'],
  ['CRON_TZ=Asia/Tokyo\r\n30 2 * * *', 'Asia/Tokyo'],
  ['daily Europe/Riga', 'Europe/Riga'],
  [{ cron: '@daily', timeZone: ' CET ' }, 'CET'],
  [{ cron: '@daily' }, 'UTC'],
])('gives %j the zone %s', (given, timeZone) => {
  expect(Schedule.parse(given).timeZone).toBe(timeZone);
});

it.each([
  ['* * * *', 'and has 4; in a shell, or inside { } in YAML, put them in quotes'],
  ['0 0 * * Tues', 'or a name such as sun'],
  ['02:30 pm', 'or a systemd calendar event'],
  ['0 30 2 * * *', 'leave out any seconds at the start'],
  ['30 2 * * * root /usr/bin/backup', 'user or command at the end'],
  ['@every 1h', 'give a timeout of 1h'],
  ['@reboot', 'give a timeout'],
  ['@fortnightly', 'must be just one of @yearly'],
  ['0 24 * * *', 'has "24" as its hour, which must be from 0 to 23'],
  ['*/0 * * * *', 'has the step "0"'],
  ['0 22-2 * * *', 'write 22-23,0-2'],
  ['0 0 30 2 *', 'must match some date'],
  ['every day at 2', 'or a systemd calendar event'],
  ['2030-01-01T00:00:00', 'or a systemd calendar event'],
  ['', 'must be five cron fields'],
  [5, 'or have the fields cron and timeZone'],
  ['CRON_TZ=BST @daily', 'write Europe/London'],
  [{ cron: '@daily', timeZone: 'BST' }, 'timeZone: must name a place'],
  [{ cron: '@daily', timeZone: 'est' }, 'write America/New_York'],
  [{ cron: '@daily', timeZone: 'ART' }, 'must name a place'],
  [{ cron: '@daily', timeZone: 'Mars/Base' }, 'timeZone: must be a time zone'],
  [{ cron: 'TZ=Asia/Tokyo @daily', timeZone: 'UTC' }, 'timeZone: must be left out or be Asia/Tokyo'],
  [{ timeZone: 'UTC' }, 'cron: '],
])('refuses %j, and says why', (given, fault) => {
  const { error } = Schedule.safeParse(given);
  expect(error && describeIssues(error, 'schedule')).toContain(fault);
});
