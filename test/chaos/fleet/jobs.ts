import { MINUTE, SECOND } from '../../../src/support/time.js';
import { addDesk, type Stage } from '../stage.js';
import { allThrough, goThrough } from './troubles.js';

export const EVERY_MINUTE = '* * * * *';
const ON_LEAP_DAYS = '0 0 29 2 *';
const BETWEEN_FAILURES_MS = 3 * SECOND;

export function slotAfter(time: number) {
  return (Math.floor(time / MINUTE) + 1) * MINUTE;
}

/** By default it has no slot to miss. */
export async function addJob(stage: Stage, id: string, team: string, cron = ON_LEAP_DAYS) {
  const fields = { id, labels: { team }, schedule: { cron }, graceSeconds: stage.windowMs / SECOND };
  const path = `/ping/${(await stage.create('/agents', fields)).token}`;
  return {
    path,
    // A signal that was given up on could still be stored after the next one, so these wait for their answer.
    succeed: () => stage.fleet.report(path, MINUTE),
    fail: (exitCode = 1) => stage.fleet.report(`${path}/${exitCode}`, MINUTE),
  };
}

/** A job that fails and then succeeds, again and again. */
export async function addFlakyJob(stage: Stage) {
  const agentId = 'flaky';
  const job = await addJob(stage, agentId, 'builds');
  const desk = await addDesk(stage, 'builds');
  return () =>
    allThrough(stage, async () => {
      await goThrough(stage, { agentId, reason: 'failure', desk, cause: job.fail, remedy: job.succeed });
      const nextAt = Date.now() + BETWEEN_FAILURES_MS;
      while (!stage.isOver && Date.now() < nextAt) await stage.fleet.rest(100);
    });
}

/** Succeeds at each slot from that one on, until the fleet stops. */
export async function keepSchedule({ fleet }: Stage, path: string, firstSlot: number) {
  for (let slot = firstSlot; !fleet.isStopped; slot += MINUTE) {
    await fleet.rest(slot - Date.now());
    await fleet.report(path, SECOND);
  }
}

/** A job that meets every slot, and so must never page. */
export async function addPunctualJob(stage: Stage) {
  const slot = slotAfter(Date.now());
  const { path } = await addJob(stage, 'punctual', 'reports', EVERY_MINUTE);
  void keepSchedule(stage, path, slot);
}

/** A job that misses its first slot, if that comes before the faults are over, and meets the later ones. */
export async function addForgetfulJob(stage: Stage) {
  const agentId = 'forgetful';
  const desk = await addDesk(stage, 'backups');
  const slot = slotAfter(Date.now());
  const job = await addJob(stage, agentId, 'backups', EVERY_MINUTE);
  return async () => {
    while (!stage.isOver && Date.now() < slot) await stage.fleet.rest(100);
    if (Date.now() < slot) return void keepSchedule(stage, job.path, slot);
    const remedy = async () => {
      const nextSlot = slotAfter(Date.now());
      await job.succeed();
      void keepSchedule(stage, job.path, nextSlot);
    };
    await goThrough(stage, { agentId, reason: 'missed_run', desk, cause() {}, remedy });
  };
}
