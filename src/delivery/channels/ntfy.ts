import { z } from 'zod';
import { HttpUrl } from '../../support/fields.js';
import { SECOND } from '../../support/time.js';
import type { Message } from '../messages/message.js';
import type { Severity } from '../tables.js';
import type { ChannelType } from './common/channel-type.js';
import { asSecret, hostOf } from './common/fields.js';
import { errorBodyOf, type Faults, judge } from './common/replies.js';
import { byteSize, clip, fit } from './common/text.js';

/** A longer message becomes a file. Holding the whole request to this meets the limit on that too. */
const MAX_BYTES = 4095;
const MAX_TITLE = 250;
const REFILL_MS = 5 * SECOND;
const DAILY_QUOTA_SPENT = 42_908;
const PRIORITIES: Record<Severity, number> = { critical: 5, error: 4, warning: 3, info: 3 };

const NtfyConfig = z.strictObject({
  topic: asSecret(
    z.string().regex(/^[\w-]{1,64}$/, 'must be 1 to 64 letters, digits, "-" and "_"'),
    'The topic. On an open server, whoever knows it can read it.',
  ),
  // At a topic's own URL, ntfy would publish the JSON itself as the text.
  url: HttpUrl.regex(/^[^/]*\/\/[^/]+\/?$/, 'must be the server alone; the topic is a setting of its own')
    .default('https://ntfy.sh')
    .describe('The server. It may hold a user name and password.'),
  token: asSecret(
    z
      .string()
      .trim()
      .regex(/^\w{0,200}$/, 'must be an access token, such as tk_…')
      .optional(),
    'An access token.',
  ),
});

const ErrorBody = z.object({ code: z.number() });

const FAULTS: Faults = {
  401: 'ntfy does not accept the token or password',
  403: 'publishing to the topic is not allowed; check token',
};

function bodyOf(message: Message, topic: string): string {
  const { title, severity, url, thread, key } = message;
  const fields = {
    topic,
    title: clip(title, MAX_TITLE),
    priority: PRIORITIES[thread?.position === 'last' ? 'info' : severity],
    click: url,
    sequence_id: thread?.key ?? key,
  };
  // ntfy shows an empty message as "triggered".
  return fit(
    message,
    MAX_BYTES,
    ({ lines }) => JSON.stringify({ ...fields, message: lines.join('\n') || fields.title }),
    byteSize,
  );
}

export const ntfy: ChannelType<typeof NtfyConfig> = {
  config: NtfyConfig,
  audience: 'people',
  // Half of the burst that a server allows one address, which other channels may share.
  rate: { burst: 30, everyMs: REFILL_MS },
  target: hostOf,
  async send(message, { url, topic, token }, outside) {
    const headers = token ? { authorization: `Bearer ${token}` } : undefined;
    const reply = await outside.post({ url, headers, body: bodyOf(message, topic) });
    if (errorBodyOf(reply, ErrorBody)?.code === DAILY_QUOTA_SPENT)
      return { outcome: 'broken', error: "HTTP 429: ntfy's daily quota of messages is spent" };
    return judge(reply, FAULTS, REFILL_MS);
  },
};
