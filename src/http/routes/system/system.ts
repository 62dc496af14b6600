import { z } from 'zod';
import { readBacklog } from '../../../reports/backlog.js';
import { Timestamp } from '../../../support/fields.js';
import { toIso, toSeconds } from '../../../support/time.js';
import { VERSION } from '../../../support/version.js';
import { GapView, listGaps } from '../../../time/gaps.js';
import { MAX_ADVANCE_MS } from '../../../time/steady-time.js';
import type { Api, Uses } from '../../api.js';
import { principalOf } from '../../authentication.js';

const System = z.object({
  version: z.string(),
  database: z.enum(['sqlite', 'postgres']),
  publicUrl: z.string(),
  now: Timestamp,
  stall: z.string().nullable().describe('Why an outage might not be paged for at the moment.'),
  defaults: z.object({ timeoutSeconds: z.number(), graceSeconds: z.number() }),
  replicas: z.array(
    z.object({
      id: z.string(),
      address: z.string(),
      alive: z.boolean(),
      startedAt: Timestamp,
      seenAt: Timestamp,
    }),
  ),
  lastSweepAt: Timestamp.describe('On the replica that answered.'),
  pendingDeliveries: z.number(),
  oldestPendingAt: Timestamp.nullable(),
  gaps: z.array(GapView).describe('The latest 20.'),
});

export function systemRoutes(
  api: Api,
  { db, watchClock, health, publicUrl }: Uses<'db' | 'watchClock' | 'health' | 'publicUrl'>,
): void {
  api.get(
    '/api/v1/system',
    {
      config: { access: 'member' },
      schema: { summary: 'The health of Stillhere itself', response: { 200: System } },
    },
    async (request) => {
      const { now, defaults } = await watchClock.current(db);
      const replicas = await db.query
        .selectFrom('stillhere_replicas')
        .selectAll()
        .orderBy('startedAt')
        .execute();
      const { pending, oldestAt } = await readBacklog(db);
      return {
        version: VERSION,
        database: db.engine.name,
        publicUrl: publicUrl(),
        now: toIso(now),
        stall: (await health.findStall()) ?? null,
        defaults: {
          timeoutSeconds: toSeconds(defaults.timeoutMs),
          graceSeconds: toSeconds(defaults.graceMs),
        },
        replicas: replicas.map(({ id, address, startedAt, seenAt }) => ({
          id,
          address: principalOf(request).instanceAdmin ? address : id,
          alive: now - seenAt <= MAX_ADVANCE_MS,
          startedAt: toIso(startedAt),
          seenAt: toIso(seenAt),
        })),
        lastSweepAt: toIso(now - health.sweepAgeMs),
        pendingDeliveries: pending,
        oldestPendingAt: toIso(oldestAt),
        gaps: await listGaps(db, 0, 20),
      };
    },
  );
}
