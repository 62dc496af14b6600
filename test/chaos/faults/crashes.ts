import { setTimeout as sleep } from 'node:timers/promises';
import { SECOND } from '../../../src/support/time.js';
import type { ReplicaProcess } from '../cluster.js';
import { isRacer } from '../fleet/fleet.js';
import type { Send } from '../receivers/pager.js';
import { accept } from '../receivers/receiver.js';
import type { Stage } from '../stage.js';
import { anyOf, sleepUpTo, until } from '../waiting.js';

const TAKEOVER_LIMIT_MS = 30 * SECOND;

function kill(stage: Stage, replica: ReplicaProcess) {
  stage.crashes++;
  return replica.stop('SIGKILL');
}

export async function killAtRandom(stage: Stage) {
  await sleepUpTo(2 * SECOND);
  const victims = new Set([anyOf(stage.replicas), anyOf(stage.replicas)]);
  await Promise.all(
    [...victims].map(async (replica) => {
      await kill(stage, replica);
      await sleepUpTo(2 * SECOND);
      await replica.start();
    }),
  );
}

/** Kills the replica whose send a receiver has acted on but not yet answered. */
export async function killMidSend(stage: Stage) {
  const pager = stage.pagers[1];
  let held: Send | undefined;
  pager.behaviour = (_response, send) => {
    held = send;
    pager.behaviour = accept;
    return true;
  };
  await until('a send is in flight', () => held);
  const [{ address }] = await stage.sql(`select address from stillhere_replicas
    where id = (select "leasedBy" from stillhere_channels where name = '${pager.name}')`);
  const [replica] = stage.replicas.filter(({ port }) => address.endsWith(`:${port}`));
  await kill(stage, replica);
  const killedAt = Date.now();
  const repeat = () => pager.sends.find((send) => send !== held && send.key === held?.key);
  return {
    replica,
    async takenOver() {
      await until('the send is repeated', repeat);
      return (repeat()?.at ?? Infinity) - killedAt;
    },
  };
}

export async function killForGood(stage: Stage) {
  const killed = await killMidSend(stage);
  stage.takeoverMs = await killed.takenOver();
  if (stage.takeoverMs > TAKEOVER_LIMIT_MS) stage.breaches.push(`the takeover took ${stage.takeoverMs} ms`);
  await killed.replica.start();
}

export async function killAll(stage: Stage, forMs: number) {
  await Promise.all(stage.replicas.map((replica) => kill(stage, replica)));
  await sleep(forMs);
  await Promise.all(stage.replicas.map((replica) => replica.start()));
}

export async function freeze(stage: Stage, replicas: ReplicaProcess[], forMs: number) {
  stage.crashes += replicas.length;
  for (const replica of replicas) replica.signal('SIGSTOP');
  await sleep(forMs);
  for (const replica of replicas) replica.signal('SIGCONT');
}

/** Leaves every replica too little time to keep up, in pauses too short to count as gaps. */
export async function throttle({ replicas }: Stage, forMs: number) {
  for (const end = Date.now() + forMs; Date.now() < end; await sleep(10)) {
    for (const replica of replicas) replica.signal('SIGSTOP');
    await sleep(150);
    for (const replica of replicas) replica.signal('SIGCONT');
  }
}

/** It gets no time to shut down, so it starts with crash recovery. */
export async function restartPostgres(stage: Stage, downForMs: number) {
  stage.crashes++;
  await stage.postgres.stop();
  await sleep(downForMs);
  await stage.postgres.start();
}

export function goHalfOpen(stage: Stage, replicas: ReplicaProcess[]) {
  stage.crashes += replicas.length;
  for (const { proxy } of replicas) proxy?.goHalfOpen();
}

export async function cutOff(stage: Stage, { proxy }: ReplicaProcess, forMs: number) {
  stage.crashes++;
  proxy?.cut();
  await sleep(forMs);
  proxy?.fix();
}

export async function restartInTurn(replicas: ReplicaProcess[]) {
  for (const replica of replicas) {
    await replica.stop('SIGTERM');
    await replica.start();
  }
}

/** Goes on until sweeps have won some of the races, or it would show nothing. */
export async function race({ fleet, pagers }: Stage, racers: number, forMs: number) {
  let isOver = false;
  const won = until('a racer is paged', () =>
    pagers[0].sends.some(({ episodes }) => episodes.some(({ agentId }) => isRacer(agentId))),
  );
  await Promise.all([
    fleet.race(racers, () => isOver),
    Promise.all([won, sleep(forMs)]).finally(() => (isOver = true)),
  ]);
}
