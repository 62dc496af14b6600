import {
  badSchedule,
  DAYS,
  fieldOf,
  HOURS,
  MINUTES,
  MONTHS,
  type Pattern,
  type Unit,
  valueOf,
  valuesBetween,
  WEEKDAYS,
} from './pattern.js';

const NAMED = new Map([
  ['@yearly', '0 0 1 1 *'],
  ['@annually', '0 0 1 1 *'],
  ['@monthly', '0 0 1 * *'],
  ['@weekly', '0 0 * * 0'],
  ['@daily', '0 0 * * *'],
  ['@midnight', '0 0 * * *'],
  ['@hourly', '0 * * * *'],
]);

/** Sunday is 7 as well as 0. */
const CRON_WEEKDAYS: Unit = { ...WEEKDAYS, max: 7 };

const ZONE_PREFIX = /^(?:CRON_)?TZ=(\S*) ?/i;

/** Whether the text is meant as cron, rightly written or not. */
export function isCron(text: string): boolean {
  return /^(@|(CRON_)?TZ=|[\d*?,/-]+ [\d*?,/-]+( |$))/i.test(text) || text.split(' ').length > 4;
}

/** The values of one entry in a list, such as `5`, `1-5`, `0/15` or `MON-FRI/2`. */
function valuesOf(term: string, unit: Unit): number[] {
  const [, range = '', step] = /^([^/]*)(?:\/(.*))?$/.exec(term) ?? [];
  if (range === '*' || range === '?') return valuesBetween(unit.min, unit.max, step);
  const [, from = range, to] = /^(.+?)-(.*)$/.exec(range) ?? [];
  const first = valueOf(from, unit);
  if (to === undefined) return valuesBetween(first, step === undefined ? first : unit.max, step);
  const end = valueOf(to, unit);
  const last = unit === CRON_WEEKDAYS && end === 0 && first > 0 ? 7 : end;
  if (last >= first) return valuesBetween(first, last, step);
  throw badSchedule(
    `has the range ${range}, which goes backwards, so cron never runs it; write ${first}-${unit.max},${unit.min}-${last}`,
  );
}

function termsOf(field: string, { name }: Unit): string[] {
  const terms = field.toUpperCase().split(',').filter(Boolean);
  if (terms.length === 0) throw badSchedule(`has no ${name}`);
  return terms;
}

function plainField(field: string, unit: Unit): string {
  return fieldOf(
    termsOf(field, unit).flatMap((term) => valuesOf(term, unit)),
    unit,
  );
}

/** Puts together the plain days and those that depend on the month, such as its last day or its second Friday. */
function dayField(days: (number | string)[], unit: Unit): string {
  const plain = fieldOf(
    days.filter((day) => typeof day === 'number'),
    unit,
  );
  const special = days.filter((day) => typeof day === 'string');
  return plain === '*' ? plain : [...new Set([plain, ...special])].filter(Boolean).join(',');
}

function daysOf(field: string): string {
  const days = termsOf(field, DAYS).flatMap<number | string>((term) => {
    const special = /^(LW?|\d+W)(\/\d+)?$/.exec(term)?.[1];
    return special ? [special] : valuesOf(term, DAYS);
  });
  return dayField(days, DAYS);
}

function weekdaysOf(field: string): string {
  const days = termsOf(field, WEEKDAYS).flatMap<number | string>((term) => {
    const [, range = term, which] = /^(.+?)(#[1-5]|#?L)$/.exec(term) ?? [];
    const weekdays = valuesOf(range, CRON_WEEKDAYS).map((weekday) => weekday % 7);
    return which ? weekdays.map((weekday) => weekday + which.replace('#L', 'L')) : weekdays;
  });
  return dayField(days, WEEKDAYS);
}

function fiveFieldsOf(text: string): string[] {
  const [name = '', interval] = text.toLowerCase().split(' ');
  if (name === '@every')
    throw badSchedule(
      `is an interval, and has no fixed times; leave the schedule out and give a timeout of ${interval ?? '1h'}`,
    );
  if (name === '@reboot')
    throw badSchedule('has no times; leave the schedule out and give a timeout longer than any uptime');
  const fields = (NAMED.get(text.toLowerCase()) ?? text).split(' ');
  if (fields.length === 5) return fields;
  if (name.startsWith('@')) throw badSchedule(`must be just one of ${[...NAMED.keys()].join(', ')}`);
  // Schedulers disagree on whether a sixth field is the seconds or the year.
  const advice =
    fields.length < 5
      ? 'in a shell, or inside { } in YAML, put them in quotes'
      : 'leave out any seconds at the start, and any year, user or command at the end';
  throw badSchedule(
    `must be five cron fields (minute, hour, day, month, weekday), such as "30 2 * * *", and has ${fields.length}; ${advice}`,
  );
}

/** Reads what Debian's cron, Kubernetes and Healthchecks take. Where they differ, it follows Debian. */
export function readCron(text: string): Pattern {
  const [minute = '', hour = '', day = '', month = '', weekday = ''] = fiveFieldsOf(
    text.replace(ZONE_PREFIX, ''),
  );
  const needsBothDays = [day, weekday].some((field) => /^(\*|\?(\/1)?$)/.test(field)) || weekday[0] === '+';
  const [days, weekdays] = [daysOf(day), weekdaysOf(weekday.replace(/^\+/, ''))];
  // A list of every day is no star, so with it any date matches, whatever the other field says.
  const isDaily = !needsBothDays && (days === '*' || weekdays === '*');
  return {
    fields: [
      '0',
      plainField(minute, MINUTES),
      plainField(hour, HOURS),
      isDaily ? '*' : days,
      plainField(month, MONTHS),
      isDaily ? '*' : weekdays,
      '*',
    ],
    needsBothDays,
    atClockChange: /^[*?]/.test(minute) || /^[*?]/.test(hour) ? 'elapsed' : 'made up',
    timeZone: ZONE_PREFIX.exec(text)?.[1],
  };
}
