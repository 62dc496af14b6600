import type { Random } from './random.js';

const HOLDS = ['pool', 'parents', 'silences'] as const;
const OTHERS = ['pager', 'rules', 'goodbyes', 'stable period', 'first contact', 'jobs'] as const;

export type Feature = (typeof HOLDS)[number] | (typeof OTHERS)[number] | 'storm';

/** A few for each seed, so that seeds stay cheap and each pair of features still meets often. */
export function chooseFeatures(random: Random): ReadonlySet<Feature> {
  const features = new Set<Feature>();
  const kind = random.pick(['plain', 'storm', 'mixed', 'mixed', 'mixed']);
  if (kind === 'storm') features.add('storm').add('pager');
  const share = { storm: 0.15, mixed: 0.45 }[kind] ?? 0;
  for (const feature of [...HOLDS, ...OTHERS]) if (random.chance(share)) features.add(feature);
  if (features.has('stable period')) features.add('pager');
  return features;
}
