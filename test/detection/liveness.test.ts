import * as fc from 'fast-check';
import type { Updateable } from 'kysely';
import { sql } from 'kysely';
import { describe, expect, it } from 'vitest';
import type { AgentTable } from '../../src/agents/tables.js';
import { toJson } from '../../src/db/json.js';
import { missedHeartbeats } from '../../src/detection/detectors/heartbeat.js';
import { deadlineOf } from '../../src/detection/detectors/nearest.js';
import { effectiveThresholds, untilOffline } from '../../src/detection/liveness.js';
import { conditionAt, mayBeDueWithin, stateAt, statusWindowAt } from '../../src/detection/liveness-sql.js';
import { DAY, SECOND } from '../../src/support/time.js';
import type { Gap } from '../../src/time/stretches.js';
import { stretchesOf } from '../../src/time/stretches.js';
import type { WatchedTime } from '../../src/time/watched-time.js';
import { ENGINES } from '../helpers/databases.js';
import { START } from '../helpers/virtual-clock.js';
import { startWorld } from '../helpers/world.js';

const ms = (min: number, max: number) => fc.integer({ min, max }).map((count) => count * SECOND);

const watchedTimes = fc
  .record({
    steps: fc.array(fc.record({ watched: ms(0, 600), gap: ms(-900, 900) }), { maxLength: 4 }),
    lastWatched: ms(0, 600),
    defaults: fc.record({ timeoutMs: ms(1, 900), graceMs: ms(0, 900) }),
  })
  .map(({ steps, lastWatched, defaults }): WatchedTime => {
    let now = START;
    const gaps: Gap[] = [];
    for (const { watched, gap } of steps) {
      gaps.unshift({ startedAt: now + watched, endedAt: now + watched + gap });
      now += watched + gap;
    }
    now += lastWatched;
    return {
      now,
      steady: now,
      stretches: stretchesOf(gaps, now, now),
      excuses: new Map(),
      defaults,
      clock: sql`cast(${now} as bigint)`,
    };
  });

const ownThresholds = fc.record({ timeoutMs: fc.option(ms(1, 900)), graceMs: fc.option(ms(0, 900)) });

describe.each(ENGINES)('the liveness rules in SQL, on %s', (engine) => {
  /** Gives a function that sets the only agent's columns, and reads it back with what SQL makes of it. */
  async function startJudge() {
    const world = await startWorld(engine);
    await world.api('POST', '/agents', { id: 'a' });
    return async (watched: WatchedTime, columns: Updateable<AgentTable>, withinMs = 0) => {
      await world.db.query
        .updateTable('agents')
        .set({ newAt: null, ...columns })
        .execute();
      return world.db.query
        .selectFrom('agents')
        .selectAll()
        .select([
          conditionAt(watched).as('condition'),
          stateAt(watched).as('state'),
          statusWindowAt(watched).as('windowMs'),
          sql<number>`cast(${mayBeDueWithin(watched, sql.val(withinMs))} as integer)`.as('mayBeDue'),
        ])
        .executeTakeFirstOrThrow();
    };
  }

  it('agree with those in TypeScript about an agent that sends heartbeats', async () => {
    const judge = await startJudge();
    const seen = new Set<string>();
    await fc.assert(
      fc.property(
        watchedTimes,
        ownThresholds,
        ms(-3000, 900),
        ms(0, 60),
        async (watched, own, offset, withinMs) => {
          const agent = await judge(watched, { ...own, lastSeen: watched.now + offset }, withinMs);
          const thresholds = effectiveThresholds(agent, watched.defaults);
          const deadline = missedHeartbeats(agent, watched);
          const isOffline = untilOffline(deadline, thresholds) <= 0;
          const isDue = deadline.waitMs <= withinMs;
          expect([agent.condition, agent.state]).toEqual(
            isOffline ? ['late', 'offline'] : ['online', 'online'],
          );
          expect(agent.windowMs).toBe(thresholds.timeoutMs + thresholds.graceMs);
          // After a gap the SQL may find an agent early, but it must never miss one.
          if (isDue || (watched.stretches.length === 1 && offset <= 0))
            expect(agent.mayBeDue).toBe(Number(isDue));
          seen.add(`${isOffline} ${isDue} ${deadline.gapMs === null}`);
        },
      ),
      { seed: 1, numRuns: 500 },
    );
    // Online, offline and due, each with and without a gap.
    expect(seen.size).toBeGreaterThanOrEqual(6);
  });

  it('agree with those in TypeScript about a job', async () => {
    const judge = await startJudge();
    const schedule = toJson({ cron: '0 * * * *', timeZone: 'UTC' });
    const defaults = { timeoutMs: 30 * SECOND, graceMs: 60 * SECOND };
    const watched = {
      now: START,
      steady: START,
      stretches: stretchesOf([], START, START),
      defaults,
      excuses: new Map(),
    };
    const lastSeen = START - DAY;
    await fc.assert(
      fc.property(ownThresholds, ms(-5000, 5000), async (own, offset) => {
        const job = await judge(watched, {
          ...own,
          schedule,
          lastSeen,
          slotFor: lastSeen,
          slotAt: START + offset,
        });
        const deadline = deadlineOf(job, watched);
        expect(deadline).toMatchObject({ reason: 'missed_run', waitMs: lastSeen + job.windowMs - START });
        expect(job.condition).toBe(offset < 0 ? 'late' : 'online');
      }),
      { seed: 1, numRuns: 100 },
    );
  });
});
