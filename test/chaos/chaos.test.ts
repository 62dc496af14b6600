import { expect, it, onTestFinished } from 'vitest';
import { MINUTE, SECOND } from '../../src/support/time.js';
import { lacks } from '../helpers/programs/installed.js';
import * as faults from './faults/crashes.js';
import { accept, refuse } from './receivers/receiver.js';
import { runScenario, type Scenario } from './run.js';

const oneOfEach: Scenario = {
  routes: ['proxy', 'pgbouncer', 'direct'],
  notices: ['server.blind'],
  async faults(stage) {
    stage.pagers[2].behaviour = refuse(503);
    await faults.race(stage, 10, 2 * SECOND);
    stage.pagers[2].behaviour = accept;
    const killed = await faults.killMidSend(stage);
    await killed.replica.start();
    faults.goHalfOpen(stage, stage.replicas.slice(0, 1));
    await faults.restartInTurn(stage.replicas.slice(1));
    await faults.restartPostgres(stage, 0);
    await faults.freeze(stage, stage.replicas, stage.windowMs + SECOND);
  },
};

it.skipIf(lacks('initdb', 'pgbouncer'))(
  'pages exactly the agents, pools and jobs that were down, through one fault after another on three real replicas',
  { timeout: 5 * MINUTE },
  async () => {
    const scale = { agents: 65, timeoutSeconds: 3, graceSeconds: 1, missesRuns: false };
    const result = await runScenario(oneOfEach, scale, (cleanUp) =>
      onTestFinished(async () => {
        await cleanUp();
      }),
    );
    expect(result.breaches).toEqual([]);
    expect(result.died).toBeGreaterThan(0);
    expect(result.held).toBeGreaterThan(0);
    expect(result.repeats).toBeGreaterThan(0);
  },
);
