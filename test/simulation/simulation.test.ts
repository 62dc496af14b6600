import { fileURLToPath } from 'node:url';
import { describe, expect, it } from 'vitest';
import { start } from '../helpers/programs/processes.js';
import { MUTANTS } from './mutants.js';
import { mutatedSource } from './mutate.js';

const MAIN = fileURLToPath(new URL('main.ts', import.meta.url));

/** In a process of its own, because a run takes over Node's randomness and timers. */
async function simulate(...args: string[]) {
  const { code, stdout, stderr } = await start(process.execPath, ['--import', 'tsx', MAIN, ...args]).exited;
  return { code, output: stdout + stderr };
}

describe('the simulation', () => {
  it('finds the rules kept through every kind of fault', async () => {
    const { code, output } = await simulate('--seeds', '60');
    expect(output).toMatch(/: 0 failed\.\n$/);
    expect(code).toBe(0);
    const faults = ['crash', 'freeze', 'shutdown', 'database error', 'clock step back'];
    const reasons = ['silence', 'missed_run', 'overrun', 'failure', 'pool_below_minimum'];
    const edits = ['agent edited', 'agent removed', 'pool edited', 'unsubscribed', 'workers replaced'];
    const quiet = ['silence starts', 'silence recurs', 'acknowledged', 'reminder'];
    const sends = ['send accepted', 'call accepted', 'email accepted', 'pagerduty resolve accepted'];
    const backlog = ['catch-up', 'send 413', 'send 422', 'channel removed', 'channel repointed'];
    const blindness = ['flood', 'job success lost', 'unconfirmed page', 'escalation', 'notice: watch'];
    const episodes = reasons.map((reason) => `episode opens: ${reason}`);
    for (const kind of [...faults, ...episodes, ...edits, ...quiet, ...sends, ...backlog, ...blindness])
      expect(output).toContain(`  ${kind}\n`);
  });

  it('replays a seed exactly, down to each statement and its parameters', async () => {
    const [first, second] = await Promise.all([1, 2].map(() => simulate('--seed', '1', '--sql')));
    expect(first.output).toContain('update agents set "lastSeen"');
    expect(second).toEqual(first);
  });

  it("catches the loss of the claim's recheck, the gap rule and a holder's page", async () => {
    const names = ['no-recheck', 'no-gaps', 'holder-untold'];
    const { code, output } = await simulate('--mutants', ...names);
    for (const name of names) expect(output).toContain(`${name} is caught by seed`);
    expect(code).toBe(0);
  });

  it('has only mutants that still fit the source', () => {
    for (const mutant of Object.values(MUTANTS)) expect(() => mutatedSource(mutant)).not.toThrow();
  });
});
