import type { Generated } from 'kysely';
import type { ColumnsOf } from '../db/fields.js';
import type { Json } from '../db/json.js';
import type { RULE_FIELDS } from './rule.js';

declare module '../db/schema.js' {
  interface Schema {
    stillhere_rules: RuleTable;
    stillhere_firings: FiringTable;
  }
}

export interface RuleTable extends ColumnsOf<typeof RULE_FIELDS> {
  id: string;
  project: string;
  maxFirings: number;
  windowMs: number;
  /** The breaker counts only firings after this one, so that a reset starts it from zero. */
  countFrom: Generated<number>;
  trippedAt: number | null;
  /** Steady. */
  closesAt: number | null;
  createdAt: number;
}

export const FIRING_OUTCOMES = ['executed', 'no_target', 'dry_run', 'breaker_open', 'failed'] as const;
export type FiringOutcome = (typeof FIRING_OUTCOMES)[number];

export interface ActionResult {
  type: string;
  result: string;
}

interface FiringTable {
  seq: Generated<number>;
  ruleId: string;
  episodeSeq: number;
  /** Null until the executor has taken it. */
  outcome: FiringOutcome | null;
  results: Json<ActionResult[]> | null;
  at: number | null;
  /** Steady. Set if it counts towards the breaker. */
  countedAt: number | null;
  failures: Generated<number>;
  /** Steady. */
  retryAt: number | null;
}
