import { expect, it } from 'vitest';
import { readDuration } from '../../src/support/durations.js';

it.each([
  ['90', 90],
  ['0.5', 0.5],
  ['5m', 300],
  [' 1H 30M ', 5400],
  ['1d12h', 129_600],
  ['250ms', 0.25],
  ['5 min', 300],
  ['5 minutes', 300],
  ['2 Days', 172_800],
  ['1 hour and 30 mins', 5400],
  ['1 week, 1 sec', 604_801],
  ['.5h', 1800],
  ['5\u00A0MIN', 300],
])('reads %j as %j seconds', (text, seconds) => {
  expect(readDuration(text)).toEqual({ seconds });
});

it.each([
  ['1M', 'minutes or months'],
  ['1M 2s', 'minutes or months'],
  ['1 month', 'lengths vary'],
  ['1y', 'lengths vary'],
  ...['5x', '1h30', '-5s', '1,5h', '01:30', ''].map((text) => [text, 'must be a duration']),
])('refuses %j', (text, fault) => {
  expect(readDuration(text)).toEqual({ fault: expect.stringContaining(fault) });
});
