import type { Generated } from 'kysely';
import type { Labels } from '../agents/labels.js';
import type { Json } from '../db/json.js';

declare module '../db/schema.js' {
  interface Schema {
    stillhere_rules: RuleTable;
    stillhere_firings: FiringTable;
  }
}

export const TRIGGERS = ['worker.offline', 'worker.online', 'job.failed'] as const;
export type Trigger = (typeof TRIGGERS)[number];

export interface RuleConditions {
  name?: string;
  labels?: Labels;
}

/** A webhook's URL and secret are in the rule's hidden channel. */
export type StoredAction =
  { type: 'notify'; message?: string } | { type: 'webhook'; target: string } | { type: 'retry' | 'cancel' };

export interface RuleTable {
  id: string;
  project: string;
  name: string;
  trigger: Trigger;
  conditions: Json<RuleConditions>;
  actions: Json<StoredAction[]>;
  enabled: number;
  dryRun: number;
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

export interface FiringTable {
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
