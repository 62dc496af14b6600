import { setTimeout as sleep } from 'node:timers/promises';
import { SECOND } from '../../src/support/time.js';
import * as blindness from './faults/blindness.js';
import { changeChannels } from './faults/channels.js';
import * as faults from './faults/crashes.js';
import * as receivers from './faults/receivers.js';
import type { Scenario } from './run.js';
import type { Stage } from './stage.js';
import { anyOf, until } from './waiting.js';

const SMALL_FLEET = 300;
const WAITING = { agents: 150, mostlyWaits: true } as const;

async function times(count: number, fault: () => Promise<unknown>) {
  for (let done = 0; done < count; done++) await fault();
}

/** Lets pages start to flow, so that the next fault meets some in flight. */
async function calm({ replicas, pagers: [{ sends }] }: Stage) {
  const before = sends.length;
  for (const replica of replicas) await until('every replica is ready', () => replica.isReady());
  await until('pages flow', () => sends.length > before + 5);
}

/** Each fault in turn, with calm before it. */
function inTurn(...steps: ((stage: Stage) => unknown)[]) {
  return async (stage: Stage) => {
    for (const step of steps) {
      await calm(stage);
      await step(stage);
    }
  };
}

export const SCENARIOS: Record<string, Scenario> = {
  kill: { faults: inTurn((stage) => times(10, () => faults.killAtRandom(stage))) },
  takeover: { ...WAITING, faults: inTurn(faults.killForGood) },
  'all-stopped': {
    faults: inTurn(
      (stage) => faults.killAll(stage, 2 * stage.windowMs),
      (stage) => faults.freeze(stage, stage.replicas, 2 * stage.windowMs),
    ),
  },
  overload: {
    notices: ['server.blind'],
    faults: inTurn((stage) => faults.throttle(stage, 4 * stage.windowMs)),
  },
  'postgres-restart': {
    faults: inTurn(
      (stage) => faults.restartPostgres(stage, 0),
      (stage) => faults.restartPostgres(stage, 2 * stage.windowMs),
    ),
  },
  'half-open': {
    routes: ['proxy', 'proxy', 'proxy'],
    notices: ['server.blind'],
    faults: inTurn(
      async (stage) => {
        faults.goHalfOpen(stage, [anyOf(stage.replicas)]);
        await sleep(2 * stage.windowMs);
      },
      (stage) => faults.cutOff(stage, anyOf(stage.replicas), 2 * stage.windowMs),
      async (stage) => {
        faults.goHalfOpen(stage, stage.replicas);
        await sleep(2 * stage.windowMs);
      },
    ),
  },
  'rolling-restart': { faults: inTurn((stage) => times(3, () => faults.restartInTurn(stage.replicas))) },
  pgbouncer: {
    routes: ['pgbouncer', 'pgbouncer', 'pgbouncer'],
    faults: inTurn(
      (stage) => faults.race(stage, 30, 5 * SECOND),
      (stage) => times(3, () => faults.killAtRandom(stage)),
      (stage) => faults.restartPostgres(stage, 0),
    ),
  },
  races: { faults: (stage) => faults.race(stage, 100, 20 * SECOND) },
  receivers: { ...WAITING, faults: inTurn((stage) => receivers.failReceivers(stage, 25 * SECOND)) },
  'locked-rows': { agents: SMALL_FLEET, faults: (stage) => blindness.lockRows(stage, 3 * stage.windowMs) },
  flood: { agents: SMALL_FLEET, faults: (stage) => blindness.floodFailures(stage, 2.5 * stage.windowMs) },
  thaw: { ...WAITING, faults: blindness.thawOnStaleHeartbeats },
  'lost-success': { ...WAITING, faults: blindness.loseSuccesses },
  blind: { ...WAITING, notices: ['server.blind'], faults: blindness.lockTable },
  backlog: {
    ...WAITING,
    faults: (stage) => Promise.all([inTurn(receivers.buildBacklogs)(stage), receivers.flapUnheard(stage)]),
  },
  channels: {
    ...WAITING,
    notices: ['channel.broken', 'channel.closed', 'channel.test'],
    faults: inTurn(changeChannels),
  },
};
