import { HOUR, MINUTE, SECOND } from '../../support/time.js';

/** A range of agents' last heartbeats. */
export interface Range {
  from: number;
  to: number;
}

export interface Cluster extends Range {
  size: number;
}

/** A cluster of this many agents is a storm: it is large enough to show which agents do not belong to it. */
export const STORM_SIZE = 10;

/** How long after its newest episode an incident accepts more. */
export const JOIN_WINDOW_MS = 5 * MINUTE;

/** Outages that are due at one instant all fire within this time of one another. */
export const MOMENT_MS = 2 * SECOND;

function clamp(value: number, min: number, max: number): number {
  return Math.ceil(Math.max(min, Math.min(max, value)));
}

/** The last heartbeats of agents that die at the same instant are at most this far apart. */
export function beatIntervalOf(timeoutMs: number): number {
  return clamp(timeoutMs / 3, SECOND, 10 * MINUTE);
}

/** Bounds an incident, so that a steady trickle of deaths cannot hide in one that never ends. */
export function maxSpanOf(timeoutMs: number): number {
  return clamp(timeoutMs, 5 * MINUTE, HOUR);
}

/** Up to this many agents without a storm's label are unrelated to it. If there are more, the storm is wider. */
export function allowedOutliers(size: number): number {
  return Math.max(1, Math.min(5, Math.floor(size / 20)));
}

/** Up to this many deaths just after a storm are announced by themselves. If there are more, they join the storm. */
export function mostStrays(size: number): number {
  return Math.max(4, allowedOutliers(size));
}

/** How far outside a cluster's range a last heartbeat can be and still belong to it. */
export function slackOf({ from, to, size }: Cluster, timeoutMs: number): number {
  const interval = beatIntervalOf(timeoutMs);
  return size < STORM_SIZE ? interval : clamp((10 * (to - from)) / size, SECOND, interval);
}

/** How far outside a cluster's range the second wave of a storm can be. */
export function reachOf({ size }: Cluster, timeoutMs: number): number {
  return beatIntervalOf(timeoutMs) * (size < STORM_SIZE ? 1 : 3);
}

export function contains({ from, to }: Range, time: number): boolean {
  return from <= time && time <= to;
}

/** Joins the groups that follow on from `lastSeen`, leaving out a few that trail well behind. */
export function clusterAround(lastSeen: number, groups: Cluster[], timeoutMs: number): Cluster {
  let cluster = { from: lastSeen, to: lastSeen, size: 0 };
  const breaks: Cluster[] = [];
  for (const group of groups.toSorted((a, b) => a.from - b.from)) {
    const distance = group.from - cluster.to;
    if (distance > reachOf(cluster, timeoutMs)) break;
    if (distance > slackOf(cluster, timeoutMs)) breaks.push(cluster);
    cluster = {
      from: Math.min(cluster.from, group.from),
      to: Math.max(cluster.to, group.to),
      size: cluster.size + group.size,
    };
  }
  return breaks.find(({ size }) => cluster.size - size <= mostStrays(size)) ?? cluster;
}

export function widened({ from, to }: Range, marginMs: number): Range {
  return { from: from - marginMs, to: to + marginMs };
}
