import { createHmac, randomBytes } from 'node:crypto';
import { z } from 'zod';
import { HttpUrl } from '../../support/fields.js';
import { SECOND } from '../../support/time.js';
import { resultOf } from '../net/transport.js';
import type { ChannelType } from './common/channel-type.js';
import { asSecret, hostOf } from './common/fields.js';

const PREFIX = 'whsec_';

export const WebhookConfig = z.strictObject({
  url: asSecret(HttpUrl, 'Where to post. It may hold a user name and password.'),
  secret: z
    .string()
    .regex(/^whsec_[A-Za-z0-9+/]{32,86}={0,2}$/, 'must be whsec_ and then 24 to 64 bytes in base64')
    .optional()
    .meta({ description: 'The signing secret. One is made if it is left out.', writeOnly: true })
    .transform((given) => given ?? PREFIX + randomBytes(32).toString('base64')),
});

/** As Standard Webhooks specifies. */
export function signWebhook(secret: string, id: string, timestamp: string, body: string): string {
  const key = Buffer.from(secret.slice(PREFIX.length), 'base64');
  return `v1,${createHmac('sha256', key).update(`${id}.${timestamp}.${body}`).digest('base64')}`;
}

export const webhook: ChannelType<typeof WebhookConfig> = {
  config: WebhookConfig,
  audience: 'machines',
  target: hostOf,
  revealed: ({ secret }) => ({ secret }),
  async send(
    { key, event, severity, timestamp, project, episodes, title, lines, data },
    { url, secret },
    outside,
  ) {
    const details = { severity, ...(title && { title, text: lines.join('\n') }), ...data };
    const body = JSON.stringify({ type: event, timestamp, data: { project, episodes, ...details } });
    // The receiver compares this with its own clock, so it is the host's time and not the database's.
    const sentAt = String(Math.floor(Date.now() / SECOND));
    const headers = {
      'webhook-id': key,
      'webhook-timestamp': sentAt,
      'webhook-signature': signWebhook(secret, key, sentAt, body),
    };
    const reply = await outside.post({ url, headers, body });
    return reply.status === 410
      ? { outcome: 'broken', error: 'HTTP 410', stopTrying: true }
      : resultOf(reply);
  },
};
