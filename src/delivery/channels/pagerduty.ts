import { z } from 'zod';
import { HttpUrl } from '../../support/fields.js';
import { SECOND } from '../../support/time.js';
import type { Message } from '../messages/message.js';
import { resultOfFailure } from '../net/transport.js';
import type { ChannelType, SendResult } from './common/channel-type.js';
import { asSecret, hostOf } from './common/fields.js';
import { type Faults, judge } from './common/replies.js';
import { clip, LINK_TEXT } from './common/text.js';

const MAX_SUMMARY = 1024;
/** PagerDuty sends no Retry-After, and suggests this wait. */
const THROTTLED_MS = 30 * SECOND;

const ENDPOINTS = {
  us: 'https://events.pagerduty.com/v2/enqueue',
  eu: 'https://events.eu.pagerduty.com/v2/enqueue',
};

const PagerDutyConfig = z.strictObject({
  routingKey: asSecret(
    z
      .string()
      .trim()
      .regex(/^[A-Za-z0-9]{32}$/, 'must be an integration key of 32 letters and digits'),
    'The integration key of an Events API v2 integration.',
  ),
  region: z.enum(['us', 'eu']).default('us').describe("The account's service region."),
  url: HttpUrl.optional().describe("A full URL to use in place of the region's /v2/enqueue."),
});
type PagerDutyConfig = z.output<typeof PagerDutyConfig>;

const REFUSED = 'PagerDuty refused the event; check routingKey and region';
const FAULTS: Faults = { 401: REFUSED, 403: REFUSED, 404: REFUSED };
const RESOLVE = { event_action: 'resolve' };

function endpointOf({ url, region }: PagerDutyConfig): string {
  return url ?? ENDPOINTS[region];
}

function triggerOf({ title, lines, severity, timestamp, project, url, thread }: Message): object {
  return {
    event_action: 'trigger',
    payload: {
      summary: clip(title, MAX_SUMMARY),
      source: project,
      severity,
      timestamp,
      custom_details: { details: lines.join('\n'), labels: thread?.labels },
    },
    client: 'Stillhere',
    client_url: url,
    links: [{ href: url, text: LINK_TEXT }],
  };
}

export const pagerduty: ChannelType<typeof PagerDutyConfig> = {
  config: PagerDutyConfig,
  audience: 'people',
  holdsIncidents: true,
  // At most 120 in any minute.
  rate: { burst: 20, everyMs: 600 },
  target: (config) => hostOf({ url: endpointOf(config) }),
  async send(message, config, outside) {
    async function enqueue(event: object): Promise<SendResult> {
      const keys = { routing_key: config.routingKey, dedup_key: message.thread?.key ?? message.key };
      const reply = await outside.post({
        url: endpointOf(config),
        body: JSON.stringify({ ...keys, ...event }),
      });
      // Any other 400 is about this one event.
      const isBadKey = /routing[ _]key/i.test(reply.text ?? '');
      return judge(reply, isBadKey ? { ...FAULTS, 400: REFUSED } : FAULTS, THROTTLED_MS);
    }
    const result = await enqueue(message.thread?.position === 'last' ? RESOLVE : triggerOf(message));
    if (message.thread || result.outcome !== 'delivered') return result;
    // Nothing follows this message, so it is resolved at once. If that fails, the alert is open and both are repeated.
    const end = await enqueue(RESOLVE).catch(resultOfFailure);
    if (end.outcome === 'rejected') return { ...end, isPartial: true };
    return end.outcome === 'delivered'
      ? end
      : { outcome: 'unavailable', error: end.error, retryAfterMs: end.retryAfterMs };
  },
};
