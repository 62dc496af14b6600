import * as fc from 'fast-check';

const WEEKDAYS = ['Sun', 'Mon', 'Tue', 'Wed', 'Thu', 'Fri', 'Sat'];
const MONTHS = ['JAN', 'feb', 'Mar', 'APR', 'may', 'Jun', 'JUL', 'aug', 'Sep', 'OCT', 'nov', 'Dec'];

function rangeOf(min: number, max: number) {
  return fc
    .integer({ min, max: max - 1 })
    .chain((first) => fc.tuple(fc.constant(first), fc.integer({ min: first + 1, max })));
}

function cronField(min: number, max: number, names: string[] = []) {
  const step = fc.integer({ min: 1, max: max + 40 });
  const term = fc
    .tuple(rangeOf(min, max), step, fc.boolean(), fc.nat(3))
    .map(([range, by, isNamed, form]) => {
      const [first, last] = range.map((value) => (isNamed && names[value - min]) || value);
      return [`${first}`, `${first}-${last}`, `${first}-${last}/${by}`, `${first}/${by}`][form];
    });
  return fc.oneof(
    fc.constant('*'),
    step.map((by) => `*/${by}`),
    term,
    fc.array(term, { minLength: 2, maxLength: 3 }).map((terms) => terms.join(',')),
  );
}

/** Five fields, in the forms that schedulers share. */
export const cronFields = fc.tuple(
  cronField(0, 59),
  cronField(0, 23),
  cronField(1, 31),
  cronField(1, 12, MONTHS),
  cronField(0, 6, WEEKDAYS),
);

function calendarList(min: number, max: number) {
  const term = fc.tuple(rangeOf(min, max), fc.nat(100), fc.nat(3)).map(([[first, last], size, form]) => {
    const by = 1 + (size % (last - first));
    return [`${first}`, `${first}..${last}`, `${first}..${last}/${by}`, `${first}/${by}`][form];
  });
  return fc.oneof(
    fc.constant('*'),
    fc.array(term, { minLength: 1, maxLength: 2 }).map((terms) => terms.join(',')),
  );
}

const weekdays = fc
  .tuple(rangeOf(1, 7), fc.constantFrom('..', '-', ','))
  .map(([range, between]) => range.map((day) => WEEKDAYS[day % 7]).join(between));
const dates = fc
  .tuple(
    fc.constantFrom('', '*-', '2030..2040-'),
    calendarList(1, 12),
    fc.oneof(
      calendarList(1, 31).map((days) => `-${days}`),
      fc.constantFrom('~1', '~3', '~7/1', '~1..3', '~6/2'),
    ),
  )
  .map((parts) => parts.join(''));
const times = fc
  .tuple(calendarList(0, 23), calendarList(0, 59), fc.option(calendarList(0, 59)))
  .map((parts) => parts.filter(Boolean).join(':'));

export const calendarEvents = fc
  .tuple(fc.option(weekdays, { freq: 2 }), fc.option(dates, { freq: 2 }), times)
  .map((parts) => parts.filter(Boolean).join(' '));
