import cronstrue from 'cronstrue';
import { type Matcher, matchersOf } from './expression.js';
import { DAYS, fieldOf } from './pattern.js';

function describeDaysFromEnd(days: number[]): string {
  const field = fieldOf(days, DAYS);
  if (field === '1') return 'on the last day of the month';
  if (/^1-\d+$/.test(field)) return `in the last ${field.slice(2)} days of the month`;
  return `on day ${field.replaceAll(',', ', ')} from the end of the month, where 1 is the last`;
}

function describe({ fields, needsBothDays, daysFromEnd, timeZone }: Matcher): string {
  const [, minute, hour, ...rest] = fields;
  const said = cronstrue.toString(fields.join(' '), {
    use24HourTimeFormat: true,
    logicalAndDayFields: needsBothDays,
  });
  // A lone hour reads "at 19:00", even where the minutes are others.
  const words =
    minute === '0'
      ? said
      : said.replaceAll(/(?<=(?:, at|,| and) )(\d\d):00(?! through)/g, '$& through $1:59');
  const isDaily = words.startsWith('At') && hour !== '*' && rest.join('') === '****';
  const days = daysFromEnd ? `, ${describeDaysFromEnd(daysFromEnd)}` : isDaily ? ', every day' : '';
  return `${words}${days}${timeZone ? ` (${timeZone})` : ''}`;
}

/** Such as "At 02:30, Monday through Friday". It is null for the few expressions that have no wording. */
export function inWords(expression: string): string | null {
  try {
    return matchersOf(expression).map(describe).join('; ');
  } catch {
    return null;
  }
}
