import { HOUR, MINUTE, SECOND } from '../../support/time.js';

/** Of last heartbeats. */
export interface Range {
  from: number;
  to: number;
}

export interface Cluster extends Range {
  size: number;
}

/** From this size a group is dense enough to tell who does not belong to it. */
export const STORM_SIZE = 10;

/** How long after its newest episode an incident takes more. */
export const JOIN_WINDOW_MS = 5 * MINUTE;

function clamp(value: number, min: number, max: number): number {
  return Math.ceil(Math.max(min, Math.min(max, value)));
}

/** Agents that die in one instant last beat at most this far apart. */
export function beatIntervalOf(timeoutMs: number): number {
  return clamp(timeoutMs / 3, SECOND, 10 * MINUTE);
}

/** Bounds an incident, so that a steady trickle of deaths cannot hide in one that never ends. */
export function maxSpanOf(timeoutMs: number): number {
  return clamp(timeoutMs, 5 * MINUTE, HOUR);
}

/** So few that lack a storm's label are unrelated deaths. More are the same storm, reaching further. */
export function allowedOutliers(size: number): number {
  return Math.max(1, Math.min(5, Math.floor(size / 20)));
}

/** A few deaths just after a storm are named by themselves. More than this are its second wave. */
export function mostStrays(size: number): number {
  return Math.max(4, allowedOutliers(size));
}

/** How far outside its range a last heartbeat still plainly belongs to the group. */
export function slackOf({ from, to, size }: Cluster, timeoutMs: number): number {
  const interval = beatIntervalOf(timeoutMs);
  return size < STORM_SIZE ? interval : clamp((10 * (to - from)) / size, SECOND, interval);
}

/** How far outside its range a second wave of a storm can be. */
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
