import { eachLabel, matchesSelector, sharedLabels } from '../../agents/labels.js';
import { fromJson } from '../../db/json.js';
import { sumOf } from '../../support/collections.js';
import type { Cluster, Range } from './clusters.js';
import {
  beatIntervalOf,
  contains,
  maxSpanOf,
  mostStrays,
  reachOf,
  STORM_SIZE,
  slackOf,
  widened,
} from './clusters.js';
import type { IncidentRow } from './incidents.js';
import { clusterOf } from './incidents.js';
import type { Opening } from './ledger.js';
import type { FleetView } from './silent-together.js';
import { causeOf, clusterSilentWith, countSilent } from './silent-together.js';
import { takesSpares } from './spares.js';
import type { Witness, Witnesses } from './witnesses.js';

/** With fewer holders than this, a label whose holders are all silent may be a coincidence. */
const FEWEST_FOR_A_CAUSE = 3;

/**
 * The incident's range with a margin. The later margin goes by the incident's own timeout, because an agent that
 * sent a heartbeat well after the others stopped did not die with them.
 */
function around(
  incident: IncidentRow,
  witness: Witness,
  marginOf: (cluster: Cluster, timeoutMs: number) => number,
): Range {
  const cluster = clusterOf(incident);
  return {
    from: cluster.from - marginOf(cluster, witness.timeoutMs),
    to: cluster.to + marginOf(cluster, incident.timeoutMs),
  };
}

function isStorm({ size }: IncidentRow): boolean {
  return size >= STORM_SIZE;
}

function isWithin(incident: IncidentRow, witness: Witness, marginOf: typeof slackOf): boolean {
  return (
    witness.since - incident.silentFrom <= maxSpanOf(incident.timeoutMs) &&
    contains(around(incident, witness, marginOf), witness.since)
  );
}

/** The incident whose agents it fell silent with. Only a storm is large enough to turn it away for its labels. */
export function fitting(incidents: IncidentRow[], witness: Witness): IncidentRow | undefined {
  const inRange = incidents.filter((incident) => isWithin(incident, witness, slackOf));
  return (
    inRange.find(
      (incident) => isStorm(incident) && matchesSelector(witness.labels, fromJson(incident.cause)),
    ) ?? inRange.find((incident) => !isStorm(incident))
  );
}

export function stormBeside(incidents: IncidentRow[], witness: Witness): IncidentRow | undefined {
  return incidents.find((incident) => isStorm(incident) && isWithin(incident, witness, reachOf));
}

/** Whether the agent is one of many that lie just outside the storm, counting those already set apart. */
async function isAnotherWave(
  fleet: FleetView,
  incidents: IncidentRow[],
  storm: IncidentRow,
  witness: Witness,
): Promise<boolean> {
  const apart = incidents.filter((incident) => !isStorm(incident) && isWithin(incident, witness, reachOf));
  const near = await countSilent(fleet, around(storm, witness, reachOf));
  const inside = await countSilent(fleet, around(storm, witness, slackOf), fromJson(storm.cause));
  return sumOf(apart, 'episodeCount') + near - inside > mostStrays(storm.size);
}

/**
 * Agents that beat as rarely as their timeout and grace allow have last heartbeats that far apart. They still share a
 * cause if they share a label, and no agent with that label has reported since.
 */
export async function sharingSilentLabel(
  witnesses: Witnesses,
  incidents: IncidentRow[],
  witness: Witness,
): Promise<IncidentRow | undefined> {
  const windowMs = Math.min(witness.timeoutMs + witness.graceMs, maxSpanOf(witness.timeoutMs));
  for (const incident of incidents) {
    const { from, to, size } = clusterOf(incident);
    // A storm has enough agents to show how far apart its last heartbeats are.
    const spacingMs = isStorm(incident) ? (10 * (to - from)) / size : windowMs;
    const isNear =
      contains(widened({ from, to }, spacingMs), witness.since) &&
      contains({ from: to - windowMs, to: from + windowMs }, witness.since);
    for (const label of isNear ? eachLabel(sharedLabels(fromJson(incident.labels), witness.labels)) : []) {
      const { holders, lastHeard } = await witnesses.healthOf(label);
      if (holders >= FEWEST_FOR_A_CAUSE && lastHeard <= from + windowMs) return incident;
    }
  }
  return undefined;
}

/** Of the incidents that are gathering, the one that the agent died with. */
export async function incidentSilentWith(
  fleet: FleetView,
  witnesses: Witnesses,
  incidents: IncidentRow[],
  witness: Witness,
): Promise<IncidentRow | undefined> {
  const fit = fitting(incidents, witness);
  if (fit && isStorm(fit)) return fit;
  const storm = stormBeside(incidents, witness);
  if (storm && (await isAnotherWave(fleet, incidents, storm, witness))) return storm;
  return fit ?? sharingSilentLabel(witnesses, incidents, witness);
}

/** The agents that a new incident expects: those that fell silent with this one, unless it is unrelated to them. */
export async function expectationOf(
  fleet: FleetView,
  witnesses: Witnesses,
  witness: Witness,
  isOwn: boolean,
): Promise<Omit<Opening, 'origin'>> {
  const { since, timeoutMs, labels } = witness;
  // Agents are confirmed in the order of their last heartbeats, but a pool's or a job's witness is among the last.
  const cluster = await clusterSilentWith(
    fleet,
    since,
    timeoutMs,
    isOwn ? beatIntervalOf(timeoutMs) : timeoutMs,
  );
  const { cause, size } = await causeOf(fleet, cluster);
  const storm = { ...cluster, size, cause: await witnesses.ifTelling(cause, size), timeoutMs, gathers: 1 };
  const mayHaveSpares = size > 1 && !fleet.withoutSpares && fleet.settings.pools.length > 0;
  if (mayHaveSpares && !takesSpares(size, storm.cause))
    return expectationOf({ ...fleet, withoutSpares: true }, witnesses, witness, isOwn);
  // An agent without the storm's label was merely confirmed first. Its incident must not collect the storm's agents.
  return matchesSelector(labels, storm.cause) ? storm : { ...aloneAt(since, timeoutMs), gathers: 0 };
}

export function aloneAt(since: number, timeoutMs: number): Omit<Opening, 'origin' | 'gathers'> {
  return { from: since, to: since, size: 1, cause: {}, timeoutMs };
}
