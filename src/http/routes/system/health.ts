import { z } from 'zod';
import { Refusal } from '../../../support/errors.js';
import type { Api, Uses } from '../../api.js';

const response = { 200: z.string() };

export function healthRoutes(api: Api, { health }: Uses<'health'>): void {
  api.get('/healthz', { schema: { summary: 'The process is alive', security: [], response } }, () => 'OK');

  api.get(
    '/readyz',
    { schema: { summary: 'This replica can store heartbeats', security: [], response } },
    () => {
      if (!health.isReady)
        throw new Refusal('unavailable', 'This replica cannot store heartbeats at the moment.');
      return 'OK';
    },
  );
}

export function metricsRoute(api: Api, { metrics }: Uses<'metrics'>): void {
  api.get(
    '/metrics',
    { config: { access: 'metrics' }, schema: { summary: 'Prometheus metrics', response } },
    async (_request, reply) => reply.type(metrics.contentType).send(await metrics.render()),
  );
}
