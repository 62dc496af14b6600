import {
  badSchedule,
  DAYS,
  fieldOf,
  HOURS,
  MINUTES,
  MONTHS,
  type Pattern,
  SECONDS,
  type Unit,
  valueOf,
  valuesBetween,
  WEEKDAYS,
} from './pattern.js';

const NAMED = new Map([
  ['minutely', '*:*'],
  ['hourly', '*:00'],
  ['daily', '00:00'],
  ['weekly', 'Mon'],
  ['monthly', '*-01'],
  ['quarterly', '01/3-01'],
  ['semiannually', '01,07-01'],
  ['yearly', '01-01'],
  ['annually', '01-01'],
]);

const YEARS: Unit = { name: 'year', min: 1970, max: 2199 };
const DAYS_FROM_END: Unit = { name: "day from the month's end", min: 1, max: 28 };

const WEEKDAY_LIST = '(?:mon|tue|wed|thu|fri|sat|sun)[a-z,.-]*';
const LIST = String.raw`[\d*,./]+`;
const EVENT = new RegExp(
  [
    `^(?:(?<weekdays>${WEEKDAY_LIST}) )?`,
    `(?:(?:(?<years>${LIST})-)?(?<months>${LIST})(?<end>[-~])(?<days>${LIST}) )?`,
    `(?:(?<hours>${LIST}):(?<minutes>${LIST})(?::(?<seconds>${LIST}))? )?`,
    String.raw`(?:(?<!^)(?![ap]m )(?<timeZone>[a-z][\w/+-]*) )?$`,
  ].join(''),
  'i',
);

function numberOf(text: string, unit: Unit): number {
  const isShortYear = unit === YEARS && /^\d\d?$/.test(text);
  return isShortYear ? Number(text) + (Number(text) < 70 ? 2000 : 1900) : valueOf(text, unit);
}

function backwards(range: string): Error {
  return badSchedule(`has the range ${range}, which goes backwards; write it as two, with a comma`);
}

/** The values of a list such as `1,5..9,0/15`. */
function valuesOf(list: string, unit: Unit): number[] {
  return list.split(',').flatMap((term) => {
    const [, range = '', step] = /^([^/]*)(?:\/(.*))?$/.exec(term) ?? [];
    if (range === '*') return valuesBetween(unit.min, unit.max, step);
    const [, from = range, to] = /^(.+?)\.\.(.*)$/.exec(range) ?? [];
    const first = numberOf(from, unit);
    const last = to === undefined ? first : numberOf(to, unit);
    if (last < first) throw backwards(range);
    const isOpen = to === undefined && step !== undefined;
    // Steps go forwards in time, which is downwards for days that are counted from the end.
    if (unit === DAYS_FROM_END) return valuesBetween(-last, isOpen ? -1 : -first, step).map((day) => -day);
    return valuesBetween(first, isOpen ? unit.max : last, step);
  });
}

/** A week starts on Monday here, so `Sat..Sun` is a range and `Sun..Mon` is not. */
function weekdaysOf(list: string): number[] {
  return list
    .replace(/,$/, '')
    .split(',')
    .flatMap((range) => {
      const [, from = range, to = from] = /^(.+?)(?:\.\.|-)(.*)$/.exec(range) ?? [];
      const [first, last] = [valueOf(from, WEEKDAYS) || 7, valueOf(to, WEEKDAYS) || 7];
      if (last < first) throw backwards(range);
      return valuesBetween(first, last).map((weekday) => weekday % 7);
    });
}

/** Reads a calendar event of systemd's `OnCalendar`, which Healthchecks takes too. */
export function readCalendar(text: string): Pattern {
  const event = `${text} `.replace(/^\S+/, (word) => NAMED.get(word.toLowerCase()) ?? word);
  const parts = EVENT.exec(event)?.groups;
  if (!parts)
    throw badSchedule(
      'must be five cron fields, such as "30 2 * * *", or a systemd calendar event, such as "Mon..Fri 02:30"',
    );
  const { weekdays, years = '*', months = '*', end, days = '*', timeZone } = parts;
  const { hours = '0', minutes = '0', seconds = '0' } = parts;
  const field = (list: string, unit: Unit): string => fieldOf(valuesOf(list, unit), unit);
  const isFromEnd = end === '~' && days !== '*';
  return {
    fields: [
      field(seconds, SECONDS),
      field(minutes, MINUTES),
      field(hours, HOURS),
      isFromEnd ? '*' : field(days, DAYS),
      field(months, MONTHS),
      weekdays ? fieldOf(weekdaysOf(weekdays), WEEKDAYS) : '*',
      field(years, YEARS),
    ],
    needsBothDays: true,
    daysFromEnd: isFromEnd ? valuesOf(days, DAYS_FROM_END) : undefined,
    atClockChange: 'skipped',
    timeZone,
  };
}
