import type { Trouble } from './trouble.js';

/** It has no deadline: `jobs/signals.ts` opens it when it is reported, and only a success ends it. */
export const FAILURE: Trouble = {
  noun: 'agents',
  one: 'failed',
  past: 'failed',
  many: 'failed',
  since: 'Reported at',
  isSilence: false,
  comesOfSilence: false,
};
