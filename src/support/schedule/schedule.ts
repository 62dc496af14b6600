import { z } from 'zod';
import { messageOf } from '../errors.js';
import { line } from '../fields.js';
import { matchersOf, tidy } from './expression.js';
import { isKnownZone, zoneFault } from './zones.js';

/** As it is stored, and as answers show it. */
export const ShownSchedule = z.object({ cron: z.string(), timeZone: z.string() });
export type Schedule = z.output<typeof ShownSchedule>;

function expressionFault(expression: string): string | undefined {
  try {
    for (const matcher of matchersOf(expression)) {
      if (matcher.nextReading(0) === Infinity) return 'must match some date, and matches none';
      const fault = matcher.timeZone === undefined ? undefined : zoneFault(matcher.timeZone);
      if (fault) return `has a zone, which ${fault}`;
    }
    return undefined;
  } catch (error) {
    return messageOf(error);
  }
}

function without(
  faultOf: (text: string) => string | undefined,
): (text: string, context: z.RefinementCtx) => void {
  return (text, context) => {
    const message = faultOf(text);
    if (message) context.addIssue({ code: 'custom', message, continue: false });
  };
}

/** The zones that the expression itself gives, if it leaves none of its parts to the schedule's own. */
function zonesOf(expression: string): string[] {
  const zones = matchersOf(expression).map(({ timeZone }) => timeZone);
  return zones.every((zone) => zone !== undefined) ? zones : [];
}

/** The same, for an expression that may not be valid. */
export function zonesNamedIn(expression: string): string[] {
  return expressionFault(expression) ? [] : zonesOf(expression);
}

const Expression = z
  .string()
  .overwrite(tidy)
  .pipe(line(200).superRefine(without(expressionFault)))
  .describe('Five cron fields or a systemd calendar event. Separate several with ";".');

const TimeZone = line(100).trim().superRefine(without(zoneFault));

export const Schedule = z
  .union(
    [
      Expression,
      z.strictObject({
        cron: Expression,
        timeZone: TimeZone.optional().describe('By default the one that the expression names, or else UTC.'),
      }),
    ],
    'must be an expression such as "30 2 * * *", or have the fields cron and timeZone',
  )
  .transform((given, context): Schedule => {
    const { cron, timeZone } = typeof given === 'string' ? { cron: given, timeZone: undefined } : given;
    const named = zonesOf(cron);
    if (timeZone && named.length > 0 && !named.includes(timeZone)) {
      const message = `must be left out or be ${named[0]}, which the expression names`;
      context.addIssue({ code: 'custom', path: ['timeZone'], message });
    }
    return { cron, timeZone: timeZone ?? named[0] ?? 'UTC' };
  });

/** False for a stored schedule that names a time zone which this version of Node does not know. */
export function isReadable({ cron, timeZone }: Schedule): boolean {
  try {
    return matchersOf(cron).every((matcher) => isKnownZone(matcher.timeZone ?? timeZone));
  } catch {
    return false;
  }
}
