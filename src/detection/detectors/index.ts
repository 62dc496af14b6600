import type { EpisodeReason } from '../tables.js';
import { FAILURE } from './failure.js';
import { NEVER_SEEN, SILENCE } from './heartbeat.js';
import { MISSED_RUN } from './missed-run.js';
import { OVERRUN } from './overrun.js';
import { BELOW_MINIMUM } from './pool.js';
import type { Trouble } from './trouble.js';

export const TROUBLES: Record<EpisodeReason, Trouble> = {
  silence: SILENCE,
  never_seen: NEVER_SEEN,
  missed_run: MISSED_RUN,
  overrun: OVERRUN,
  failure: FAILURE,
  pool_below_minimum: BELOW_MINIMUM,
};
