import type { Labels } from '../checker/truth/subject.js';
import type { Random } from '../random.js';

export const ZONES = ['a', 'b', 'b', 'c'];
export const TEAMS = ['pay', 'ops'];

export function someLabels(random: Random): Labels {
  return { zone: random.pick(ZONES), team: random.pick(TEAMS) };
}

export function someSelector(random: Random): Labels {
  const selectors: Labels[] = [{}, { zone: random.pick(ZONES) }, { team: random.pick(TEAMS) }];
  return random.pick(selectors);
}
